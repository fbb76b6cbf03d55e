# tapekit student image, format 1. Build it with a clone of tapekit as the context.
FROM python:3.11-slim-bookworm

# The Graphviz inside pygraphviz links to these.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends libglib2.0-0 libx11-6 libxext6 libxrender1 \
 && rm -rf /var/lib/apt/lists/*

WORKDIR /tmp/tapekit
COPY pyproject.toml README.md LICENSE constraints.txt ./
COPY tapekit tapekit
COPY lessons lessons
COPY widgets widgets
# jupyterhub must be of the version that the chart runs.
RUN sed -i '/^jupyterhub==/d' constraints.txt \
 && pip install --no-cache-dir -c constraints.txt "{{ ".[cuda]" if gpu else "." }}" jupyterhub=={{ hub }}

{% if gpu %}
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility LD_LIBRARY_PATH=/usr/local/nvidia/lib64
{% endif %}
# The chart runs as this user and mounts each student's volume on its home.
RUN useradd --create-home --uid 1000 --gid 100 --shell /bin/bash jovyan
USER 1000
ENV HOME=/home/jovyan SHELL=/bin/bash
WORKDIR /home/jovyan
CMD ["python", "-I", "-m", "tapekit.classroom.server"]
