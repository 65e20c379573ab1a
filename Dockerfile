# docker build --build-arg VERSION=v1.2.3 -t muster:v1.2.3 .
# hack/image builds an equivalent image with no container engine, so change the two together.
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -o /muster \
    -ldflags "-s -w -X $(go list -m)/internal/tools/version.version=$VERSION" ./cmd/muster

FROM scratch
ARG VERSION
LABEL org.opencontainers.image.title="Muster" \
    org.opencontainers.image.description="A machine lifecycle controller for Kubernetes" \
    org.opencontainers.image.licenses="Apache-2.0" \
    org.opencontainers.image.source="https://github.com/muster/muster" \
    org.opencontainers.image.version="$VERSION"
# The clouds' endpoints are checked against these.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/LICENSE /muster /
# A number, so that the kubelet can tell that it is not root.
USER 65532:65532
ENTRYPOINT ["/muster"]
