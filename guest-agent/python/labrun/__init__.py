"""The graders' module: runs a submission as another user, and takes only plain data from it.

A Python start is most of a short trial, and each import adds to it. So what every trial loads
(asserts, calls, process, verdict and the private modules) imports only what is built into the
interpreter: posix for os, and no json, re, subprocess or typing.
"""
