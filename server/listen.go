package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"
)

const (
	idleTimeout    = 2 * time.Minute
	maxHeaderBytes = 64 << 10
)

// ErrKeyNeeded is wrapped by the error of Listen for an address that other machines can reach.
var ErrKeyNeeded = errors.New("listening beyond this machine needs an API key")

// Listen opens a TCP address such as "127.0.0.1:8080". It refuses one that other machines can reach unless
// there is an API key, which may be any of the server's.
func Listen(ctx context.Context, address, apiKey string) (net.Listener, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, err
	}
	if apiKey == "" && !resolved.IP.IsLoopback() {
		return nil, fmt.Errorf("%s: %w", address, ErrKeyNeeded)
	}
	return new(net.ListenConfig).Listen(ctx, "tcp", resolved.String())
}

// Serve answers requests until ctx ends. Then it closes the listener and waits for those in progress.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{
		Handler:           s,
		ReadHeaderTimeout: s.options.ClientTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          slog.NewLogLogger(s.options.Logger.Handler(), slog.LevelError),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}

	s.options.Logger.Info("draining", "requests", len(s.queue.admitted))
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.options.Drain)
	defer cancel()
	if server.Shutdown(ctx) != nil {
		cutOff := fmt.Errorf("requests were still running after %v and were cut off", s.options.Drain)
		return errors.Join(cutOff, server.Close())
	}
	return nil
}
