package main

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"prism"
	"prism/hub"
	"prism/model"
)

// resolveModel turns a MODEL argument into the path of a GGUF file, downloading it if need be.
func resolveModel(ctx context.Context, name string) (string, error) {
	options, clearBar := hubProgress()
	defer clearBar()
	return hub.Resolve(ctx, name, options)
}

// completeModel offers cached and published models for a command's first argument.
// Where none matches, the shell offers files.
func completeModel(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	names, _ := completeCached(cmd, args, typed)
	return slices.DeleteFunc(append(names, hub.ShortNames()...), func(name string) bool {
		return !strings.HasPrefix(name, typed)
	}), cobra.ShellCompDirectiveDefault
}

// modelFlags are the flags of the commands that run a model.
type modelFlags struct {
	options  model.Options
	session  model.SessionOptions
	adapters adapterFlags
	draft    string // a MODEL argument
}

// register adds the flags that choose the arithmetic and the resources.
func (f *modelFlags) register(cmd *cobra.Command) {
	cmd.ValidArgsFunction = completeModel
	flags := cmd.Flags()
	flags.IntVarP(&f.options.Threads, "threads", "t", 0, "number of threads (default: the physical cores)")
	flags.BoolVar(&f.options.Exact, "exact", false,
		"compute in float32 throughout: slow, the yardstick for accuracy")
	addMemoryFlag(cmd, &f.options.MemoryBytes)
	cacheTypes := map[string]prism.CacheType{}
	for _, t := range prism.CacheTypes() {
		cacheTypes[t.String()] = t
	}
	addChoice(cmd, &f.options.KV, "kv",
		"type of the attention cache (default: int8; f16 if the model's keys have a bias)", cacheTypes)
}

// registerSession adds the flags that shape a session, but for its length.
func (f *modelFlags) registerSession(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.IntVarP(&f.session.BatchSize, "batch", "b", 0,
		"most tokens in one step (default 256; 512 with experts)")
	addChoice(cmd, &f.session.Chunkwise, "gdn", "how recurrent layers read a prompt",
		map[string]bool{"recurrent": false, "chunkwise": true})
	f.adapters.register(flags)
}

// registerGeneration adds all the flags, for a command that generates text.
func (f *modelFlags) registerGeneration(cmd *cobra.Command) {
	f.register(cmd)
	f.registerSession(cmd)
	addTemplateFlag(cmd, &f.options.ChatTemplate)
	cmd.Flags().IntVarP(&f.session.Context, "ctx-size", "c", 0,
		"most tokens in the context (default: the model's, cut to fit in memory)")
	const usage = "guess tokens and check several in a step; on unless --speculate=false"
	cmd.Flags().BoolFunc("speculate", usage, func(value string) error {
		on, err := strconv.ParseBool(value)
		f.session.NoSpeculation = !on
		f.options.NoMTP = !on
		return err
	})
	f.registerDraft(cmd)
}

func (f *modelFlags) registerDraft(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.draft, "draft", "",
		"guess tokens with a small `MODEL` of the same vocabulary, or with an MTP side file")
}

// resolveDraft completes the options, downloading the draft model if need be.
func (f *modelFlags) resolveDraft(ctx context.Context) (err error) {
	switch {
	case f.draft == "":
		return nil
	case f.session.NoSpeculation:
		return errors.New("--draft has no use with --speculate=false")
	}
	options, clearBar := hubProgress()
	defer clearBar()
	f.options.Draft, err = hub.ResolveDraft(ctx, f.draft, options)
	return err
}

// open loads a MODEL argument.
func (f *modelFlags) open(ctx context.Context, name string) (*model.Model, error) {
	if _, err := f.adapters.scaleOfEach(); err != nil { // before a download that may be long
		return nil, err
	}
	if err := f.resolveDraft(ctx); err != nil {
		return nil, err
	}
	path, err := resolveModel(ctx, name)
	if err != nil {
		return nil, err
	}
	return model.Open(ctx, path, f.options)
}

// sessionOptions opens the adapters for a model.
func (f *modelFlags) sessionOptions(m *model.Model) (options model.SessionOptions, err error) {
	options = f.session
	options.Adapters, err = f.adapters.open(m)
	return options, err
}

// openSession loads a MODEL argument and starts a session, which closing the model ends.
func (f *modelFlags) openSession(ctx context.Context, name string) (*model.Model, *model.Session, error) {
	m, err := f.open(ctx, name)
	if err != nil {
		return nil, nil, err
	}
	session, err := f.newSession(m)
	if err != nil {
		_ = m.Close()
		return nil, nil, err
	}
	return m, session, nil
}

func (f *modelFlags) newSession(m *model.Model) (*model.Session, error) {
	options, err := f.sessionOptions(m)
	if err != nil {
		return nil, err
	}
	return m.NewSession(options)
}
