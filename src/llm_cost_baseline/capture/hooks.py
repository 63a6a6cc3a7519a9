"""Installation of each hook when its library is imported, and removal of all hooks."""

from types import ModuleType

from llm_cost_baseline.capture import feature_hooks, recorder_hooks
from llm_cost_baseline.capture.children import environment
from llm_cost_baseline.capture.http_clients import aiohttp, dspy, httpx, urllib3
from llm_cost_baseline.capture.imports import ImportWatcher
from llm_cost_baseline.capture.mocks import test_doubles
from llm_cost_baseline.capture.mocks.frameworks import installers as frameworks
from llm_cost_baseline.capture.observers import get_active_observer, logger
from llm_cost_baseline.capture.patches import Installer, Patches

_FEATURE_MODULE = "llm_cost_baseline.capture.features"
# By module name: what to call once that module has been imported.
INSTALLERS: dict[str, Installer] = {
    **httpx.INSTALLERS,
    **aiohttp.INSTALLERS,
    **urllib3.INSTALLERS,
    **dspy.INSTALLERS,
    **recorder_hooks.INSTALLERS,
    **environment.INSTALLERS,
    **test_doubles.INSTALLERS,
    **frameworks.INSTALLERS,
}


class HookSet:
    """The hooks of `installers`, each installed when its module is imported."""

    def __init__(self, installers: dict[str, Installer]) -> None:
        self.patches = Patches()
        self._installers = installers
        self._watcher = ImportWatcher(installers, self._install_in_module)

    def install(self) -> None:
        self._watcher.start()

    def uninstall(self) -> None:
        self._watcher.stop()
        self.patches.restore_originals()

    def _install_in_module(self, module: ModuleType) -> None:
        try:
            self._installers[module.__name__](module, self.patches)
        except Exception as error:
            logger.debug("%s could not be hooked.", module.__name__, exc_info=error)
            if observer := get_active_observer():
                observer.add_notice(
                    f"llm-cost cannot hook this version of {module.__name__} ({error!r}), "
                    "so calls through it may be missed."
                )


class _HookManager:
    """The process's hooks. Nested sessions share them, and the last to end uninstalls them."""

    def __init__(self) -> None:
        self._session_count = 0
        self.call_hooks = HookSet(INSTALLERS | {_FEATURE_MODULE: self._install_feature_hooks})
        self.feature_hooks = HookSet(feature_hooks.INSTALLERS)
        self._are_feature_hooks_new = False

    def acquire(self) -> None:
        self._session_count += 1
        if self._session_count == 1:
            self.call_hooks.install()

    def release(self) -> None:
        self._session_count -= 1
        if not self._session_count:
            self.call_hooks.uninstall()
            self.feature_hooks.uninstall()
            self._are_feature_hooks_new = False

    def restore_feature_hooks(self) -> None:
        """Reinstall the feature hooks if the test that first imported `feature` removed one.

        That test may have had `Thread.start` mocked, and undoing its mock also undoes our patch.
        """
        if self._are_feature_hooks_new and not self.feature_hooks.patches.are_all_installed():
            self.feature_hooks.uninstall()
            self.feature_hooks.install()
        self._are_feature_hooks_new = False

    def _install_feature_hooks(self, module: ModuleType, patches: Patches) -> None:
        self.feature_hooks.install()
        self._are_feature_hooks_new = True


hooks = _HookManager()
