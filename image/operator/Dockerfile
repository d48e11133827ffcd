# image/operator/build makes the static binaries, and gives them to this file as its context.
FROM scratch
COPY root/ /
USER 65532:65532
ENTRYPOINT ["/usr/bin/sandyard"]
