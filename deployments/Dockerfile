# From the repository's root: docker build -f deployments/Dockerfile -t gpulake .
FROM python:3.12-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/gpulake && /opt/gpulake/bin/pip install --no-cache-dir --constraint constraints.txt '.[kubernetes]'

FROM python:3.12-slim
COPY --from=build /opt/gpulake /opt/gpulake
RUN useradd --uid 10001 --home-dir /state --create-home gpulake
ENV PATH=/opt/gpulake/bin:$PATH \
    HOME=/state \
    DO_NOT_TRACK=1 \
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY=false \
    NVIDIA_DRIVER_CAPABILITIES=utility
USER 10001
WORKDIR /state
CMD ["gpulake", "--help"]
