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
	vision  servedVision
	options server.Options
	keys    []string
	host    string
	port    uint16
}

func init() {
	var c serveCommand
	cmd := &cobra.Command{
		Use:   "serve MODEL",
		Short: "Serve a model through OpenAI's, Anthropic's and Ollama's HTTP APIs",
		Long: `Serve a model through OpenAI's, Anthropic's and Ollama's HTTP APIs.

The sampling and reasoning flags are defaults, which a request may override.
Ctrl-C or SIGTERM lets requests in progress finish; a second one does not.`,
		Example: "  prism serve bonsai-8b\n" +
			"  " + apiKeyVariable + "=secret prism serve bonsai-8b --host 0.0.0.0",
		Args: arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error { return c.run(cmd.Context(), args[0]) },
	}
	flags := cmd.Flags()
	flags.StringVar(&c.host, "host", "127.0.0.1",
		"address to listen on; one that other machines can reach needs a key")
	flags.Uint16Var(&c.port, "port", 8080, "port to listen on; 0 picks a free one")
	flags.StringArrayVar(&c.keys, "api-key", nil,
		"`KEY` that requests must send as a bearer token; may be repeated (default: $"+apiKeyVariable+")")
	flags.StringArrayVar(&c.options.AllowOrigins, "allow-origin", nil,
		"`ORIGIN` of a web page that may use the server, such as http://localhost:3000; may be repeated")
	flags.BoolVar(&c.options.SingleUser, "single-user", false,
		"reuse prompts to the token; those who share a key, or this machine, can then learn each other's")
	flags.StringVarP(&c.options.Name, "alias", "a", "",
		"`NAME` of the model in replies (default: MODEL, without its folder)")
	flags.IntVar(&c.options.Parallel, "parallel", server.DefaultParallel, "most replies generated at once")
	flags.IntVar(&c.options.Queue, "queue", server.DefaultQueue,
		"most requests that wait; more are answered 503")
	flags.DurationVar(&c.options.Drain, "drain", server.DefaultDrain,
		"how long requests in progress may take after a signal")
	c.reply.register(cmd)
	c.vision.register(cmd)
	c.model.registerGeneration(cmd)
	root.AddCommand(cmd)
}

func (c *serveCommand) run(ctx context.Context, name string) error {
	options, err := c.serverOptions(name)
	if err != nil {
		return err
	}
	s, err := server.NewLoading(options)
	if err != nil {
		return err
	}
	// Serving begins before a download that may be long: a bad address is reported at once, and /health
	// answers that the model is loading.
	listener, err := c.listen(ctx, options.APIKeys)
	if err != nil {
		return err
	}
	defer func() { _ = listener.Close() }() // which ends Serve if the model fails to load
	served := make(chan error, 1)
	go func() { served <- s.Serve(ctx, listener) }()

	m, err := c.model.open(ctx, name)
	if err != nil {
		return err
	}
	defer func() { _ = m.Close() }()
	if err := c.vision.enable(ctx, m, name, options.Logger); err != nil {
		return err
	}
	sessions, err := c.model.sessionOptions(m)
	if err != nil {
		return err
	}
	if err := s.SetModel(m, sessions); err != nil {
		return err
	}
	options.Logger.Info("serving", "model", options.Name, "url", "http://"+listener.Addr().String()+"/v1")
	return <-served
}

func (c *serveCommand) listen(ctx context.Context, keys []string) (net.Listener, error) {
	address := net.JoinHostPort(strings.Trim(c.host, "[]"), strconv.Itoa(int(c.port)))
	listener, err := server.Listen(ctx, address, cmp.Or(keys...))
	if errors.Is(err, server.ErrKeyNeeded) {
		return nil, fmt.Errorf("%w; give --api-key or set %s", err, apiKeyVariable)
	}
	return listener, err
}

func (c *serveCommand) serverOptions(name string) (options server.Options, err error) {
	options = c.options
	if options.Parallel < 1 || options.Queue < 0 || options.Drain <= 0 {
		return options, errors.New("--parallel and --drain must be above 0, and --queue at least 0")
	}
	if c.reply.wantsNoReply() {
		return options, errors.New("-n 0 would leave no room for a reply; -1 is no limit")
	}
	if err := cmp.Or(requireUTF8("--alias", options.Name), c.vision.check()); err != nil {
		return options, err
	}
	if options.Queue == 0 { // which the options would take for the default
		options.Queue = -1
	}
	options.Name = cmp.Or(options.Name, strings.TrimSuffix(filepath.Base(name), ".gguf"))
	options.Logger = slog.New(slog.NewTextHandler(os.Stderr, nil))
	options.APIKeys, err = c.apiKeys()
	if err != nil {
		return options, err
	}
	options.Defaults, err = c.reply.options()
	return options, err
}

// apiKeys returns the keys of the flags, or else the environment's, without the space that files leave.
func (c *serveCommand) apiKeys() (keys []string, err error) {
	for _, key := range c.keys {
		key = strings.TrimSpace(key)
		if key == "" { // as from an unset shell variable; it must not leave the server open
			return nil, errors.New("--api-key is empty")
		}
		keys = append(keys, key)
	}
	if key := strings.TrimSpace(os.Getenv(apiKeyVariable)); keys == nil && key != "" {
		keys = []string{key}
	}
	return keys, nil
}
