package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"prism/model"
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
		Short: "Describe a model and what it needs on this machine, without loading it",
		Args:  arguments(1, 1),
		RunE:  func(cmd *cobra.Command, args []string) error { return c.run(cmd.Context(), args[0]) },
	}
	cmd.Flags().BoolVar(&c.json, "json", false, "print JSON")
	cmd.Flags().IntVarP(&c.model.session.Context, "ctx-size", "c", typicalContext, "state the memory for a context of this many tokens")
	c.model.register(cmd)
	root.AddCommand(cmd)
}

func (c *infoCommand) run(ctx context.Context, name string) error {
	path, err := resolveModel(ctx, name)
	if err != nil {
		return err
	}
	info, err := model.Inspect(path, c.model.options)
	if err != nil {
		return err
	}
	tokens := min(cmp.Or(max(c.model.session.Context, 0), info.Context), info.Context)
	needed := info.WeightBytes + info.SessionBytes + int64(tokens)*info.TokenBytes
	if c.json {
		return printJSON(infoObject(path, info, needed))
	}
	var r report
	r.add("file", "%s (%s)", path, byteSize(info.FileBytes))
	describeShape(&r, info)
	for _, share := range info.Types {
		r.add("tensors", "%d of %s, %s", share.Tensors, share.Type, byteSize(share.Bytes))
	}
	r.add("memory", "%s with %d tokens of context; %s is available", byteSize(needed), tokens, byteSize(info.MemoryBytes))
	r.add("", "weights %s, a session %s plus %s a token", byteSize(info.WeightBytes), byteSize(info.SessionBytes), byteSize(info.TokenBytes))
	r.add("context", "%d tokens; %d fit here", info.Context, info.DefaultContext)
	sampling := info.Sampling(true)
	r.add("sampling", "temperature %.3g, top-k %d, top-p %.3g, min-p %.3g", sampling.Temperature, sampling.TopK, sampling.TopP, sampling.MinP)
	if info.ChatTemplate == "" {
		r.add("chat", "the file has no chat template; run it with --raw")
	}
	r.add("kernels", "%s", describeKernels(info.ISA.String(), info.Threads))
	return r.print()
}

func describeShape(r *report, info model.Info) {
	if info.Name != "" {
		r.add("name", "%s", info.Name)
	}
	architecture := info.Architecture
	if info.Rotated {
		architecture += ", Hadamard-rotated"
	}
	if info.Tied {
		architecture += ", output tied to the embedding"
	}
	r.add("architecture", "%s", architecture)
	r.add("parameters", "%s", humanize.Comma(info.Parameters))
	r.add("shape", "%d layers, width %d, feed-forward %d, vocabulary %d", info.Layers, info.Width, info.FeedForward, info.Vocabulary)
	r.add("attention", "%d layers, %d heads and %d KV heads of %d", info.Layers-info.RecurrentLayers(), info.Heads, info.KVHeads, info.HeadSize)
	if d := info.DeltaNet; info.RecurrentLayers() > 0 {
		r.add("recurrent", "%d layers, %d key heads and %d value heads of %d", info.RecurrentLayers(), d.KeyHeads, d.ValueHeads, d.HeadSize)
	}
	rope := fmt.Sprintf("%d dimensions, base %g", info.RoPE.Dimensions, info.RoPE.Base)
	if info.RoPE.Factor != 1 {
		rope += fmt.Sprintf(", %s × %g", info.RoPE.Scaling, info.RoPE.Factor)
	}
	r.add("RoPE", "%s", rope)
}

func describeKernels(isa string, threads int) string {
	return isa + ", " + english.Plural(threads, "thread", "")
}

func infoObject(path string, info model.Info, needed int64) map[string]any {
	types := map[string]any{}
	for _, share := range info.Types {
		types[share.Type.String()] = map[string]int64{"tensors": int64(share.Tensors), "bytes": share.Bytes}
	}
	return map[string]any{
		"path": path, "file_bytes": info.FileBytes, "name": info.Name, "architecture": info.Architecture,
		"rotated": info.Rotated, "tied": info.Tied, "parameters": info.Parameters, "types": types,
		"layers": info.Layers, "recurrent_layers": info.RecurrentLayers(), "width": info.Width, "feed_forward": info.FeedForward,
		"heads": info.Heads, "kv_heads": info.KVHeads, "head_size": info.HeadSize, "vocabulary": info.Vocabulary,
		"context": info.Context, "default_context": info.DefaultContext, "chat_template": info.ChatTemplate,
		"weight_bytes": info.WeightBytes, "session_bytes": info.SessionBytes, "token_bytes": info.TokenBytes,
		"needed_bytes": needed, "available_bytes": info.MemoryBytes, "kernels": info.ISA.String(), "threads": info.Threads,
	}
}
