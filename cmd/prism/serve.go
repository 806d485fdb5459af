package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"prism/model"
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
		Use:   "serve [MODEL...]",
		Short: "Serve models through OpenAI's, Anthropic's and Ollama's HTTP APIs",
		Long: `Serve models through OpenAI's, Anthropic's and Ollama's HTTP APIs.

One MODEL loads at once and answers to any name. Several, or without MODEL all
in the cache, load when a request names them and unload when they are idle.

The sampling and reasoning flags are defaults, which a request may override.
Ctrl-C or SIGTERM lets requests in progress finish; a second one does not.`,
		Example: "  prism serve bonsai-8b\n" +
			"  prism serve bonsai-8b bonsai-1.7b --keep-alive 1h\n" +
			"  " + apiKeyVariable + "=secret prism serve bonsai-8b --host 0.0.0.0",
		Args: cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := checkFlagsSuit(cmd, len(args) == 1); err != nil {
				return usageError(cmd, err)
			}
			return c.run(cmd.Context(), args)
		},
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
	flags.DurationVar(&c.options.KeepLoaded, "keep-alive", server.DefaultKeepLoaded,
		"how long one of several models stays loaded unused; -1s is until its room is needed")
	cache := &c.model.options.PromptCache
	flags.StringVar(&cache.Folder, "prompt-cache", "",
		"keep what has been read of prompts in this `DIR` too, so that it survives a restart or an unload")
	flags.Var((*sizeValue)(&cache.Bytes), "prompt-cache-size",
		"most that DIR holds, as a `SIZE` such as 50GB (default "+byteSize(model.DefaultPromptCacheBytes)+")")
	c.reply.register(cmd)
	c.vision.register(cmd)
	c.model.registerGeneration(cmd)
	cmd.ValidArgsFunction = completeModels
	root.AddCommand(cmd)
}

// completeModels completes every argument as a model.
func completeModels(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	return completeModel(cmd, nil, typed)
}

// checkFlagsSuit refuses the flags that mean nothing with that many models.
func checkFlagsSuit(cmd *cobra.Command, single bool) error {
	if single {
		if cmd.Flags().Changed("keep-alive") {
			return errors.New("--keep-alive is for several models; a single one stays loaded")
		}
		return nil
	}
	for _, name := range []string{"alias", "lora", "lora-scale", "mmproj", "draft", "chat-template-file"} {
		if cmd.Flags().Changed(name) {
			return fmt.Errorf("--%s belongs to one model, so it needs exactly one MODEL", name)
		}
	}
	return nil
}

func (c *serveCommand) run(ctx context.Context, names []string) error {
	options, err := c.serverOptions(names)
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

	wait := func(models ...string) error {
		page := "http://" + listener.Addr().String() + "/"
		options.Logger.Info("serving", "model", strings.Join(models, ","), "url", page+"v1", "page", page)
		return <-served
	}
	if len(names) != 1 {
		return c.serveSeveral(ctx, s, names, options.Logger, wait)
	}

	m, err := c.model.open(ctx, names[0])
	if err != nil {
		return err
	}
	defer func() { _ = m.Close() }()
	if err := c.vision.enable(ctx, m, names[0], options.Logger); err != nil {
		return err
	}
	sessions, err := c.model.sessionOptions(m)
	if err != nil {
		return err
	}
	if err := s.SetModel(m, sessions); err != nil {
		return err
	}
	return wait(options.Name)
}

// serveSeveral serves the named models, or with no names those in the cache, until wait returns.
func (c *serveCommand) serveSeveral(
	ctx context.Context, s *server.Server, names []string, logger *slog.Logger, wait func(...string) error,
) error {
	sources, err := c.namedSources(ctx, names)
	if len(names) == 0 {
		sources, err = c.cachedSources(ctx, logger)
	}
	if err != nil {
		return err
	}
	if err := s.SetSources(sources); err != nil {
		return err
	}
	defer func() { _ = s.Close() }()
	var models []string
	for _, source := range sources {
		models = append(models, source.Name)
	}
	return wait(models...)
}

func (c *serveCommand) listen(ctx context.Context, keys []string) (net.Listener, error) {
	address := net.JoinHostPort(strings.Trim(c.host, "[]"), strconv.Itoa(int(c.port)))
	listener, err := server.Listen(ctx, address, cmp.Or(keys...))
	if errors.Is(err, server.ErrKeyNeeded) {
		return nil, fmt.Errorf("%w; give --api-key or set %s", err, apiKeyVariable)
	}
	return listener, err
}

func (c *serveCommand) serverOptions(names []string) (options server.Options, err error) {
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
	if len(names) == 1 {
		options.Name = cmp.Or(options.Name, servedName(names[0]))
	}
	options.KeepLoaded = cmp.Or(options.KeepLoaded, time.Nanosecond) // 0 would be taken for the default
	options.Session = c.model.session
	options.Vision = c.vision.options
	options.Logger = slog.New(slog.NewTextHandler(os.Stderr, nil))
	cache := &c.model.options.PromptCache
	cache.Logger = options.Logger
	if cache.Folder == "" && cache.Bytes != 0 {
		return options, errors.New("--prompt-cache-size needs a folder; give --prompt-cache")
	}
	if err := cache.Prepare(); err != nil {
		return options, err
	}
	options.Load = c.model.options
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
