"""The help desk of Larkfield Outdoor, a made-up shop."""
