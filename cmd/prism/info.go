package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"prism/hub"
	"prism/model"
	"prism/sample"
)

// typicalContext is the length for which info states the memory needed, unless told another.
const typicalContext = 4096

type infoCommand struct {
	model modelFlags
	json  bool
}

func init() {
	var c infoCommand
	cmd := &cobra.Command{
		Use:   "info MODEL",
		Short: "Describe a model and what it needs on this machine, without downloading it",
		Args:  arguments(1, 1),
		RunE:  func(cmd *cobra.Command, args []string) error { return c.run(cmd.Context(), args[0]) },
	}
	cmd.Flags().BoolVar(&c.json, "json", false, "print JSON")
	cmd.Flags().IntVarP(&c.model.session.Context, "ctx-size", "c", typicalContext,
		"state the memory for a context of this many tokens")
	c.model.register(cmd)
	root.AddCommand(cmd)
}

// A description is all that info prints.
type description struct {
	model.Info
	source hub.Preview
	// neededBytes is the memory for the model and one session of so many tokens.
	tokens      int
	neededBytes int64
}

func (c *infoCommand) run(ctx context.Context, name string) error {
	if c.model.session.Context < 0 {
		return errors.New("-c must not be negative")
	}
	options, clearBar := hubProgress()
	source, err := hub.Inspect(ctx, name, options)
	clearBar()
	if err != nil {
		return err
	}
	defer func() { _ = source.File.Close() }()
	info, err := model.InspectFile(source.File, c.model.options)
	if err != nil {
		return fmt.Errorf("%s: %w", cmp.Or(source.Path, source.Origin), err)
	}
	d := description{Info: info, source: source, tokens: info.Context}
	if asked := c.model.session.Context; asked > 0 {
		d.tokens = min(asked, info.Context)
	}
	d.neededBytes = info.WeightBytes + info.WorkBytes + info.SessionBytes + int64(d.tokens)*info.TokenBytes
	if c.json {
		return printJSON(d.object())
	}
	var r report
	d.addSource(&r)
	d.addShape(&r)
	d.addUse(&r)
	return r.print()
}

func (d description) addSource(r *report) {
	source := d.source
	size := byteSize(d.FileBytes)
	switch {
	case source.Path != "":
		r.add("file", "%s (%s)", source.Path, size)
	case source.Converts:
		r.add("source", "%s (safetensors; %s once converted)", source.Origin, size)
	default:
		r.add("source", "%s (%s)", source.Origin, size)
	}
	if source.DownloadBytes > 0 {
		r.add("download", "%s, on first use", byteSize(source.DownloadBytes))
	}
}

func (d description) addShape(r *report) {
	if d.Name != "" {
		r.add("name", "%s", d.Name)
	}
	architecture := d.Architecture
	if d.Rotated {
		architecture += ", Hadamard-rotated"
	}
	if d.Tied {
		architecture += ", output tied to the embedding"
	}
	r.add("architecture", "%s", architecture)
	r.add("parameters", "%s", humanize.Comma(d.Parameters))
	r.add("shape", "%s, width %d, feed-forward %d, vocabulary %d",
		english.Plural(d.Layers, "layer", ""), d.Width, d.FeedForward, d.Vocabulary)
	if e := d.Experts; e.Count > 0 {
		r.add("experts", "%d of feed-forward %d in each layer; a token uses %d, and reads %s in all",
			e.Count, e.FeedForward, e.Used, byteSize(d.DecodeBytes))
	}
	recurrent := d.RecurrentLayers()
	r.add("attention", "%s, %s and %s of %d", english.Plural(d.Layers-recurrent, "layer", ""),
		english.Plural(d.Heads, "head", ""), english.Plural(d.KVHeads, "KV head", ""), d.HeadSize)
	if recurrent > 0 {
		r.add("recurrent", "%s, %s and %s of %d", english.Plural(recurrent, "layer", ""),
			english.Plural(d.DeltaNet.KeyHeads, "key head", ""),
			english.Plural(d.DeltaNet.ValueHeads, "value head", ""), d.DeltaNet.HeadSize)
	}
	rope := fmt.Sprintf("%d dimensions, base %g", d.RoPE.Dimensions, d.RoPE.Base)
	if d.RoPE.Factor != 1 {
		rope += fmt.Sprintf(", %s × %g", d.RoPE.Scaling, d.RoPE.Factor)
	}
	if !d.IsEncoder() {
		r.add("RoPE", "%s", rope)
	}
	for _, share := range d.Types {
		r.add("tensors", "%d of %s, %s", share.Tensors, share.Type, byteSize(share.Bytes))
	}
}

// addUse adds what running the model on this machine takes.
func (d description) addUse(r *report) {
	r.add("memory", "%s with %d tokens of context; %s is available",
		byteSize(d.neededBytes), d.tokens, byteSize(d.MemoryBytes))
	r.add("", "weights %s, work space %s, a session %s plus %s a token",
		byteSize(d.WeightBytes), byteSize(d.WorkBytes), byteSize(d.SessionBytes), byteSize(d.TokenBytes))
	if d.MTP {
		r.add("drafts", "with its MTP block, which is %s of the weights", byteSize(d.DraftBytes))
	}
	r.add("context", "%d tokens; %d fit here", d.Context, d.DefaultContext)
	if d.Purpose == model.ForText {
		d.addChat(r)
	} else {
		r.add("purpose", "%v, with up to %d tokens in a text", d.Purpose, d.MaxTextTokens())
	}
	r.add("kernels", "%s", describeKernels(d.ISA.String(), d.Threads))
}

func (d description) addChat(r *report) {
	thinking := describeSampling(d.Sampling(true))
	r.add("sampling", "%s", thinking)
	if plain := describeSampling(d.Sampling(false)); plain != thinking {
		r.add("", "without thinking: %s", plain)
	}
	if d.ChatTemplate == "" {
		r.add("chat", "the file has no chat template; run it with --raw")
	}
}

func describeSampling(o sample.Options) string {
	return fmt.Sprintf("temperature %.3g, top-k %d, top-p %.3g, min-p %.3g",
		o.Temperature, o.TopK, o.TopP, o.MinP)
}

func describeKernels(isa string, threads int) string {
	return isa + ", " + english.Plural(threads, "thread", "")
}

// object is the description for --json.
func (d description) object() map[string]any {
	types := map[string]any{}
	for _, share := range d.Types {
		types[share.Type.String()] = map[string]int64{"tensors": int64(share.Tensors), "bytes": share.Bytes}
	}
	return map[string]any{
		"path":           d.source.Path,
		"source":         cmp.Or(d.source.Origin, d.source.Path),
		"file_bytes":     d.FileBytes,
		"download_bytes": d.source.DownloadBytes,

		"name":             d.Name,
		"architecture":     d.Architecture,
		"purpose":          d.Purpose.String(),
		"rotated":          d.Rotated,
		"tied":             d.Tied,
		"mtp":              d.MTP,
		"parameters":       d.Parameters,
		"types":            types,
		"layers":           d.Layers,
		"recurrent_layers": d.RecurrentLayers(),
		"width":            d.Width,
		"feed_forward":     d.FeedForward,
		"experts":          d.Experts.Count,
		"used_experts":     d.Experts.Used,
		"heads":            d.Heads,
		"kv_heads":         d.KVHeads,
		"head_size":        d.HeadSize,
		"vocabulary":       d.Vocabulary,
		"context":          d.Context,
		"chat_template":    d.ChatTemplate,

		"default_context": d.DefaultContext,
		"weight_bytes":    d.WeightBytes,
		"work_bytes":      d.WorkBytes,
		"session_bytes":   d.SessionBytes,
		"token_bytes":     d.TokenBytes,
		"needed_bytes":    d.neededBytes,
		"available_bytes": d.MemoryBytes,
		"kernels":         d.ISA.String(),
		"threads":         d.Threads,
	}
}
