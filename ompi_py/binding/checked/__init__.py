"""The blocking collectives that are ours only under pml csum, so that their data travels in checked frames.

None of them counts on a send to complete before its receive is posted.
"""
