# One image for heads, workers and clients.
FROM python:3.14-slim

# KubeRay's health probes call wget.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends wget \
    && rm -rf /var/lib/apt/lists/*

COPY requirements.txt /opt/qsweep/
# torch's build for CPUs. For GPUs, build with `--build-arg TORCH_INDEX=`, which takes the CUDA build, of several GB.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN pip install --no-cache-dir --no-deps ${TORCH_INDEX:+--index-url "$TORCH_INDEX"} \
        "$(grep ^torch== /opt/qsweep/requirements.txt)" \
    && pip install --no-cache-dir --requirement /opt/qsweep/requirements.txt
COPY . /opt/qsweep
RUN pip install --no-cache-dir --no-deps /opt/qsweep \
    && useradd --create-home --uid 1000 qsweep

USER 1000
WORKDIR /home/qsweep
ENV HOME=/home/qsweep RAY_USAGE_STATS_ENABLED=0
CMD ["qsweep", "--help"]
