"""One module for each step. A job reruns when its module, or anything that it imports, changes."""
