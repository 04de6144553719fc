# A worker image for Dataflow or Flink. Build it from the launcher's checkout, with its PYTHON and BEAM.
# The launcher needs the versions in requirements/base.txt too: a worker with other codecs refuses the job.
ARG PYTHON=3.11
ARG BEAM=2.79.0
FROM apache/beam_python${PYTHON}_sdk:${BEAM}
ARG BEAM

COPY . /opt/robobake
RUN grep -v '^apache-beam==' /opt/robobake/requirements/base.txt > /tmp/pins.txt \
    && pip install --no-cache-dir --constraint /tmp/pins.txt "apache-beam==${BEAM}" "/opt/robobake[s3,gcs,hf]"
