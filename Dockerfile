# The compiler runs on the builder's own platform, so other platforms need no emulation.
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION=dev
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -ldflags "-s -w -X main.stampedVersion=$VERSION" -o /out/bin/podtape ./cmd/podtape
RUN mkdir -p /out/own/data /out/own/tmp

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/bin/podtape /bin/podtape
COPY --from=build --chown=65532:65532 /out/own/ /
# Without --data, the store is /data/podtape/<cluster name>.
ENV PATH=/bin XDG_DATA_HOME=/data
USER 65532:65532
EXPOSE 9470
ENTRYPOINT ["podtape"]
CMD ["serve"]
