# Any image with Python 3.11 or later and its venv module.
ARG BASE_IMAGE=docker.io/library/python:3.11-slim

FROM ${BASE_IMAGE} AS build
ARG PIP_INDEX_URL
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY operator operator
# pip compiles the bytecode now; a read-only root filesystem could not keep it later.
RUN python3 -m venv /opt/muster \
    && /opt/muster/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM ${BASE_IMAGE}
COPY --from=build /opt/muster /opt/muster
ENV PATH=/opt/muster/bin:$PATH PYTHONUNBUFFERED=1
# A number, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
EXPOSE 10259
ENTRYPOINT ["muster"]
CMD ["run"]
