"""The GpuFragmentation plugin."""
