.PHONY: build test test-models lint

build:
	go build -o prism ./cmd/prism

test:
	go test ./...

test-models:
	go test -tags models ./...

lint:
	golangci-lint run
