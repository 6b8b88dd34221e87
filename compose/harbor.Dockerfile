# openrca_inspect/training/harbor/image.py appends this to the Dockerfile beside it.
USER root
# Harbor's own agent needs tmux and asciinema, and cannot install them without a network.
RUN command -v tmux || { apt-get update -qq && \
    apt-get install -y -qq --no-install-recommends tmux procps && rm -rf /var/lib/apt/lists/*; }
# The verifier needs RE2.
RUN $INSTALL --only-binary=:all: asciinema==2.4.0 google-re2==1.1.20261208
COPY harbor_container.py /opt/openrca/
RUN chmod a+r /opt/openrca/harbor_container.py
