# Ray, with deviceflow on its PATH. NOT RUN: this image has never been built. docs/platform.md has the commands.
FROM deviceflow AS deviceflow

FROM rayproject/ray:2.54.0
COPY --from=deviceflow /usr/local/bin/deviceflow /usr/local/bin/deviceflow
