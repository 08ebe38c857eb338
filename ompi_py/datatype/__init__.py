"""From a program's buffers and objects to runs of bytes."""
