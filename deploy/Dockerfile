# From the repository's root:
#   docker build -f deploy/Dockerfile -t shortlist .
#   docker build -f deploy/Dockerfile -t shortlist:gpu --target gpu .

FROM python:3.11-slim AS installed
# PyTorch's index of CPU builds, if given, keeps several GB of CUDA libraries out of the image.
ARG TORCH_INDEX=""
ARG EXTRAS=""
ENV PIP_NO_CACHE_DIR=1 PATH=/opt/shortlist/bin:$PATH
COPY pyproject.toml constraints.txt README.md /src/
COPY client /src/client
COPY index /src/index
COPY server /src/server
RUN python -m venv /opt/shortlist
RUN pip install -c /src/constraints.txt ${TORCH_INDEX:+--index-url "$TORCH_INDEX"} torch
RUN pip install -c /src/constraints.txt "/src${EXTRAS:+[$EXTRAS]}"

# Both builds of FAISS install the module `faiss`, so one replaces the other.
FROM installed AS installed-gpu
RUN pip uninstall -y faiss-cpu && pip install faiss-gpu==1.15.1

FROM python:3.11-slim AS runtime
RUN useradd --uid 10001 --create-home shortlist && install -d -o shortlist -m 700 /data
# KubeRay starts `ray` from a login shell, which resets PATH.
RUN ln -s /opt/shortlist/bin/ray /usr/local/bin/ray
ENV PATH=/opt/shortlist/bin:$PATH
ENV SHORTLIST_DATA=/data/shortlist SHORTLIST_HOST=0.0.0.0 SHORTLIST_METRICS_PORT=9090
USER 10001
VOLUME /data
EXPOSE 50051 9090
ENTRYPOINT ["shortlist"]
CMD ["serve"]

FROM runtime AS gpu
COPY --from=installed-gpu /opt/shortlist /opt/shortlist
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility SHORTLIST_DEVICE=cuda

FROM runtime AS cpu
COPY --from=installed /opt/shortlist /opt/shortlist
