"""Start-up and shutdown in order, and the state that every call goes through."""
