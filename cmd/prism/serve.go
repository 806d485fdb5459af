package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"prism/server"
)

const apiKeyVariable = "PRISM_API_KEY"

type serveCommand struct {
	model   modelFlags
	reply   replyFlags
	options server.Options
	host    string
	port    uint16
}

func init() {
	var c serveCommand
	cmd := &cobra.Command{
		Use:   "serve MODEL",
		Short: "Serve a model through OpenAI's HTTP API",
		Long: `Serve a model through OpenAI's HTTP API.

The sampling and reasoning flags are defaults, which a request may override.
Ctrl-C or SIGTERM lets requests in progress finish; a second one does not.`,
		Example: "  prism serve bonsai-8b\n  " + apiKeyVariable + "=secret prism serve bonsai-8b --host 0.0.0.0",
		Args:    arguments(1, 1),
		RunE:    func(cmd *cobra.Command, args []string) error { return c.run(cmd.Context(), args[0]) },
	}
	flags := cmd.Flags()
	flags.StringVar(&c.host, "host", "127.0.0.1", "address to listen on; one that other machines can reach needs a key")
	flags.Uint16Var(&c.port, "port", 8080, "port to listen on; 0 picks a free one")
	flags.StringVar(&c.options.APIKey, "api-key", "", "`KEY` that requests must send as a bearer token (default: $"+apiKeyVariable+")")
	flags.StringVarP(&c.options.Name, "alias", "a", "", "`NAME` of the model in replies (default: MODEL, without its folder)")
	flags.IntVar(&c.options.Parallel, "parallel", server.DefaultParallel, "most replies generated at once")
	flags.IntVar(&c.options.Queue, "queue", server.DefaultQueue, "most requests that wait; more are answered 503")
	flags.DurationVar(&c.options.Drain, "drain", server.DefaultDrain, "how long requests in progress may take after a signal")
	c.reply.register(cmd)
	c.model.registerGeneration(cmd)
	root.AddCommand(cmd)
}

func (c *serveCommand) run(ctx context.Context, name string) error {
	options, err := c.serverOptions(name)
	if err != nil {
		return err
	}
	// Listening comes first, so that a bad address is reported before a long download.
	listener, err := server.Listen(ctx, net.JoinHostPort(strings.Trim(c.host, "[]"), strconv.Itoa(int(c.port))), options.APIKey)
	if errors.Is(err, server.ErrKeyNeeded) {
		return fmt.Errorf("%w; give --api-key or set %s", err, apiKeyVariable)
	}
	if err != nil {
		return err
	}
	defer func() { _ = listener.Close() }()
	m, err := c.model.open(ctx, name)
	if err != nil {
		return err
	}
	defer func() { _ = m.Close() }()
	if options.Session, err = c.model.sessionOptions(m); err != nil {
		return err
	}
	s, err := server.New(m, options)
	if err != nil {
		return err
	}
	options.Logger.Info("serving", "model", options.Name, "url", "http://"+listener.Addr().String()+"/v1")
	return s.Serve(ctx, listener)
}

func (c *serveCommand) serverOptions(name string) (options server.Options, err error) {
	options = c.options
	if options.Parallel < 1 || options.Queue < 0 || options.Drain <= 0 {
		return options, errors.New("--parallel and --drain must be above 0, and --queue at least 0")
	}
	options.Queue = cmp.Or(options.Queue, -1)
	options.APIKey = strings.TrimSpace(cmp.Or(options.APIKey, os.Getenv(apiKeyVariable)))
	options.Name = cmp.Or(options.Name, strings.TrimSuffix(filepath.Base(name), ".gguf"))
	options.Logger = slog.New(slog.NewTextHandler(os.Stderr, nil))
	options.Defaults, err = c.reply.options()
	return options, err
}
