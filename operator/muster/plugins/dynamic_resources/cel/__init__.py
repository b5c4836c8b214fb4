"""CEL as Kubernetes has it for device selectors: parsed by Lark, and compiled to closures.

It is not a general CEL library, because selectors need what those lack: quantities and versions as
values, a map with a default, two-variable comprehensions, and a count of the work done. Types are not
checked ahead of evaluation, since the API server has done that.
"""
