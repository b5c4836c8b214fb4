"""The built-in plugins. Their arithmetic and their messages are kube-scheduler's."""
