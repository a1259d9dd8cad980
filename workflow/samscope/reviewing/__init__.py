"""`samscope review`: a page on this machine, to check and correct the masks of `segment`."""
