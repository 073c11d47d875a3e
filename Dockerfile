# Two images: `--target serve` (the default: small, without torch) and `--target train` (ETL and training).
FROM python:3.11-slim AS base
ENV PATH=/opt/venv/bin:$PATH RECSYS_HOME=/data PYTHONUNBUFFERED=1
RUN useradd --uid 10001 --create-home recsys && install -d -o recsys -g recsys /data
WORKDIR /data
ENTRYPOINT ["recsys-meta"]

FROM base AS build
ENV PIP_NO_CACHE_DIR=1 PIP_CONSTRAINT=/source/constraints.txt
WORKDIR /source
COPY pyproject.toml constraints.txt ./
RUN python -m venv /opt/venv && pip install "pip>=25.1" && pip install --group serve
COPY . .
RUN pip install --no-deps .

FROM build AS build-train
RUN pip install ".[postgres,tune]"

FROM base AS train
# On a GPU, PyTorch builds some kernels with Triton, which needs a C compiler. `fuse_gru` needs a C++ one.
RUN apt-get update && apt-get install --yes --no-install-recommends g++ && rm -rf /var/lib/apt/lists/*
COPY --from=build-train /opt/venv /opt/venv
USER 10001
CMD ["--help"]

FROM base AS serve
COPY --from=build /opt/venv /opt/venv
USER 10001
EXPOSE 8000
HEALTHCHECK --start-period=60s CMD ["python", "-c", "import urllib.request as http; http.urlopen('http://127.0.0.1:8000/healthz')"]
CMD ["serve", "--host", "0.0.0.0"]
