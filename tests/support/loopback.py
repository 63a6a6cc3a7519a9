"""An audit hook that keeps a process's sockets and name look-ups on loopback."""

_LOOPBACK = ("127.0.0.1", "::1", "localhost", b"127.0.0.1", b"::1", b"localhost", None)


class LoopbackOnly:
    def __init__(self):
        self.refused = []

    def __call__(self, event, arguments):
        if event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"):
            host = arguments[0]
        elif event in ("socket.connect", "socket.sendto", "socket.sendmsg"):
            host = arguments[1][0] if isinstance(arguments[1], tuple) else arguments[1]
        else:
            return
        if host not in _LOOPBACK:
            self.refused.append(host)
            raise PermissionError(f"tests may not reach {host!r}")
