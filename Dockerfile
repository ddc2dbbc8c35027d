FROM golang:1.27.3-alpine AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags="-s -w" -o /deviceflow ./cmd/deviceflow

# Alpine, for its CA certificates and for the wget of health checks.
FROM alpine:3.22.1
RUN adduser -D -u 10001 deviceflow
COPY --from=build /deviceflow /usr/local/bin/deviceflow
USER 10001
WORKDIR /home/deviceflow
EXPOSE 8080 8081
ENTRYPOINT ["deviceflow"]
