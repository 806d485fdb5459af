package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"prism/cmd/prism/internal/terminal"
	"prism/gguf"
	"prism/hub"
	"prism/internal/npy"
	"prism/model"
)

type logitsCommand struct {
	model          modelFlags
	vision         visionFlags
	images         []string
	tokens, output string
	mtp            bool
}

func init() {
	var c logitsCommand
	cmd := &cobra.Command{
		Use:   "logits MODEL --tokens FILE -o OUT.npy",
		Short: "Write the float32 logits at every position of a sequence",
		Args:  arguments(1, 1),
		RunE:  func(cmd *cobra.Command, args []string) error { return c.run(cmd.Context(), args[0]) },
	}
	cmd.Flags().StringVar(&c.tokens, "tokens", "",
		"`FILE` of token ids, separated by whitespace or as a JSON array; - is standard input")
	cmd.Flags().StringVarP(&c.output, "output", "o", "",
		"NumPy `FILE` to write: positions × vocabulary; - is standard output")
	cmd.Flags().BoolVar(&c.mtp, "mtp", false,
		"write the MTP block's logits instead: row i has seen token i+1 and guesses the next")
	_ = cmd.MarkFlagRequired("tokens")
	_ = cmd.MarkFlagRequired("output")
	addImageFlag(cmd, &c.images, "in place of an <|image_pad|> token")
	c.vision.register(cmd)
	c.model.register(cmd)
	c.model.registerSession(cmd)
	c.model.registerDraft(cmd)
	cmd.MarkFlagsMutuallyExclusive("mtp", "image")
	root.AddCommand(cmd)
}

func (c *logitsCommand) run(ctx context.Context, name string) error {
	images, err := readImages(c.images)
	if err := cmp.Or(err, c.vision.check()); err != nil {
		return err
	}
	path, err := resolveModel(ctx, name)
	if err != nil {
		return err
	}
	projector := cmp.Or(c.vision.projector, hub.CachedProjector(name, hub.Options{}))
	inputs := slices.Concat(gguf.PartNames(path), c.model.adapters.paths, c.images)
	inputs = append(inputs, c.tokens, c.model.draft, projector)
	if err := protectInputs(c.output, inputs); err != nil {
		return err
	}
	c.model.session.NoReuse = true
	c.model.options.NoMTP = !c.mtp
	m, session, err := c.model.openSession(ctx, path)
	if err != nil {
		return err
	}
	defer func() { _ = m.Close() }()
	tokens, err := readTokens(ctx, c.tokens, m.Info().Vocabulary)
	if err != nil {
		return err
	}
	if len(tokens) == 0 {
		return fmt.Errorf("%s holds no token ids", fileName(c.tokens))
	}
	if c.mtp {
		return c.writeMTP(ctx, session, tokens, m.Info().Vocabulary)
	}
	pass := model.Pass{Tokens: tokens, Logits: true}
	for _, image := range images {
		pass.Images = append(pass.Images, image.Picture)
	}
	if len(images) > 0 || c.vision.projector != "" {
		if err := c.vision.require(ctx, m, name); err != nil {
			return err
		}
	}
	positions, err := m.PromptLength(tokens, pass.Images)
	if err != nil {
		return err
	}
	return writeOutput(c.output, func(w io.Writer) error {
		matrix, err := npy.NewWriter(w, positions, m.Info().Vocabulary)
		if err != nil {
			return err
		}
		return writeLogits(ctx, matrix, session, pass, positions)
	})
}

func writeLogits(
	ctx context.Context,
	matrix *npy.Writer,
	session *model.Session,
	pass model.Pass,
	positions int,
) error {
	progress := terminal.NewProgress(os.Stderr)
	defer progress.Clear()
	for output, err := range session.Evaluate(ctx, pass) {
		if err != nil {
			return err
		}
		if err := matrix.WriteRow(output.Logits); err != nil {
			return err
		}
		progress.Count("computing logits", output.Position, positions)
	}
	return nil
}

func (c *logitsCommand) writeMTP(
	ctx context.Context,
	session *model.Session,
	tokens []int32,
	size int,
) error {
	if len(tokens) == 1 {
		return fmt.Errorf("--mtp needs at least two tokens, and %s holds one", fileName(c.tokens))
	}
	return writeOutput(c.output, func(w io.Writer) error {
		matrix, err := npy.NewWriter(w, len(tokens)-1, size)
		if err != nil {
			return err
		}
		return writeMTPLogits(ctx, matrix, session, tokens)
	})
}

func writeMTPLogits(ctx context.Context, matrix *npy.Writer, session *model.Session, tokens []int32) error {
	progress := terminal.NewProgress(os.Stderr)
	defer progress.Clear()
	for i, next := range tokens[1:] {
		if err := session.Feed(ctx, tokens[i]); err != nil {
			return err
		}
		logits, err := session.MTPLogits(ctx, next)
		if err != nil {
			return err
		}
		if err := matrix.WriteRow(logits); err != nil {
			return err
		}
		progress.Count("computing logits", i, len(tokens))
	}
	return nil
}
