# First: pip install --no-deps --target build/plugins examples/plugin
FROM registry.example.com/muster:0.1.0
COPY plugins /plugins
ENV PYTHONPATH=/plugins
