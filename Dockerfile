# Targets: cuda (the default), tensorrt, cpu and train. See docs/deploy.md.
#
# CUDA, cuDNN and TensorRT come from NVIDIA's wheels, so that one set of lock files pins them here
# and in `make install-gpu`. The driver comes from the host, through `docker run --gpus`.

# Any Debian or Ubuntu image with Python 3.11 or later and its venv module will do.
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS base
ENV PATH=/opt/ifef/bin:$PATH \
    HOME=/tmp \
    IFEF_CACHE_DIR=/cache \
    ORT_DISABLE_TELEMETRY=1 \
    PIP_DISABLE_PIP_VERSION_CHECK=1 \
    PYTHONUNBUFFERED=1 \
    USER=ifef
RUN python3 -m venv /opt/ifef \
    && useradd --uid 10001 --user-group --no-create-home --no-log-init ifef \
    && install -d -o ifef -g ifef /work \
    && install -d -m 1777 /cache
# The entry point gives up root for whoever owns /work, which no fixed USER line could know.
COPY --chmod=755 docker/entrypoint.sh /usr/local/bin/ifef-entrypoint
WORKDIR /work
ENTRYPOINT ["ifef-entrypoint"]
CMD ["--help"]

FROM base AS wheel
COPY pyproject.toml README.md LICENSE /source/
COPY ifef /source/ifef
RUN pip wheel --no-cache-dir --no-deps --wheel-dir /wheel /source

FROM base AS cpu
COPY requirements/cpu.lock /opt/ifef/
RUN pip install --no-cache-dir --no-deps --require-hashes -r /opt/ifef/cpu.lock
COPY --from=wheel /wheel /opt/ifef/wheel
RUN pip install --no-cache-dir --no-deps /opt/ifef/wheel/*.whl

# TensorFlow needs CUDA 12 and ONNX Runtime CUDA 13, and their cuDNN wheels overwrite each other.
# This image therefore trains on the GPU and audits on the CPU.
FROM base AS train
ENV KERAS_HOME=/cache/keras HF_HOME=/cache/huggingface NVIDIA_DRIVER_CAPABILITIES=compute,utility
COPY requirements/train.lock /opt/ifef/
RUN pip install --no-cache-dir --no-deps --require-hashes -r /opt/ifef/train.lock
COPY --from=wheel /wheel /opt/ifef/wheel
RUN pip install --no-cache-dir --no-deps /opt/ifef/wheel/*.whl

# Without --no-deps, pip would unpack ifef's dependency onnxruntime over onnxruntime-gpu.
FROM base AS cuda-libraries
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
COPY requirements/gpu.lock /opt/ifef/
RUN pip install --no-cache-dir --no-deps --require-hashes -r /opt/ifef/gpu.lock

# This package is a stub that fetches 3.7 GB from NVIDIA, with no hash and past any mirror.
FROM cuda-libraries AS tensorrt
COPY requirements/tensorrt.lock /opt/ifef/
RUN pip install --no-cache-dir --no-deps -r /opt/ifef/tensorrt.lock
COPY --from=wheel /wheel /opt/ifef/wheel
RUN pip install --no-cache-dir --no-deps /opt/ifef/wheel/*.whl

FROM cuda-libraries AS cuda
COPY --from=wheel /wheel /opt/ifef/wheel
RUN pip install --no-cache-dir --no-deps /opt/ifef/wheel/*.whl
