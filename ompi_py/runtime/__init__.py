"""Start-up in order, the map of nodes, the helper thread, shutdown, and the wording of failures."""
