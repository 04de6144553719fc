# A worker image for Dataflow or Flink. Match PYTHON and BEAM to the machine that launches the job.
ARG PYTHON=3.11
ARG BEAM=2.79.0
FROM apache/beam_python${PYTHON}_sdk:${BEAM}
ARG BEAM

COPY . /opt/robobake
RUN grep -v '^apache-beam==' /opt/robobake/requirements/base.txt > /tmp/pins.txt \
    && pip install --no-cache-dir --constraint /tmp/pins.txt "apache-beam==${BEAM}" "/opt/robobake[s3,gcs,hf]"
