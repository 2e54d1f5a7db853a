# Where the builder's architecture isn't TARGETARCH, it cross-compiles.
ARG BUILDER=docker.io/library/debian:bookworm-slim
FROM $BUILDER AS build
WORKDIR /src
ARG TARGETARCH
COPY scripts/setup scripts/packages.tsv scripts/
RUN scripts/setup build image
COPY . .
ARG REVISION
RUN triplet=$(dpkg-architecture ${TARGETARCH:+-a$TARGETARCH} -qDEB_HOST_GNU_TYPE) \
 && CC=$triplet-gcc PKG_CONFIG=$triplet-pkg-config cmake -S . -B /build \
    -DCMAKE_C_FLAGS_RELWITHDEBINFO="-O2 -DNDEBUG" -DPMU_REVISION="$REVISION" \
 && cmake --build /build --parallel "$(nproc)" --target pmu_exporter \
 && scripts/package/image-root "$triplet" /build/pmu_exporter /image

# The program, its libraries, and BusyBox for the health check. It starts as root, since engines
# give added capabilities to no other user, and drops those that it doesn't need.
FROM scratch
COPY --from=build /image /
ENV PATH=/usr/bin:/bin HEALTH_URL=http://127.0.0.1:10586/-/healthy
EXPOSE 10586
HEALTHCHECK --interval=30s --timeout=10s CMD busybox wget -q -Y off -O - "$HEALTH_URL"
ENTRYPOINT ["/usr/bin/pmu_exporter"]
