"""Byte transfer layer (btl): transports that carry frames to one peer, reliably and in order."""
