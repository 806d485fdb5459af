package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"

	"prism/chat"
	"prism/hub"
	"prism/model"
)

// visionFlags are the flags of the commands that let a model see.
type visionFlags struct {
	projector string
	options   model.VisionOptions
}

func (f *visionFlags) registerProjector(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.projector, "mmproj", "",
		"GGUF `FILE` of the vision projector (default: the one beside the model, or in its repository)")
}

func (f *visionFlags) register(cmd *cobra.Command) {
	f.registerProjector(cmd)
	cmd.Flags().IntVar(&f.options.MaxTokens, "image-max-tokens", 0,
		"most tokens for an image, from 64 to 16384; fewer are quicker and show less (default 1024)")
}

// check finds what is wrong before a download that may be long.
func (f *visionFlags) check() error {
	if err := f.options.Validate(); err != nil {
		return fmt.Errorf("--image-max-tokens: %w", err)
	}
	return nil
}

// require gives the model of a MODEL argument its projector, downloading that if need be.
func (f *visionFlags) require(ctx context.Context, m *model.Model, name string) error {
	if err := m.CheckVision(); !errors.Is(err, model.ErrNoProjector) {
		return err
	}
	if f.projector != "" {
		return m.SetProjector(f.projector, f.options)
	}
	options, clearBar := hubProgress()
	defer clearBar()
	path, err := hub.ResolveProjector(ctx, name, options)
	if errors.Is(err, hub.ErrNoProjector) {
		return fmt.Errorf("%w; download the mmproj file from the model's repository, "+
			"and put it beside the model or name it with --mmproj", err)
	}
	if err != nil {
		return fmt.Errorf("getting the vision projector: %w", err)
	}
	return m.SetProjector(path, f.options)
}

// servedVision is the flags of a server, which never downloads a projector for a request.
type servedVision struct {
	visionFlags
	required bool
}

func (f *servedVision) register(cmd *cobra.Command) {
	f.visionFlags.register(cmd)
	cmd.Flags().BoolVar(&f.required, "vision", false,
		"download the vision projector if need be (default: use it if it is on this machine)")
}

// enable gives a model its projector. Unless a flag asks for one, the model is served without if need be.
func (f *servedVision) enable(ctx context.Context, m *model.Model, name string, logger *slog.Logger) error {
	if f.required || f.projector != "" {
		return f.require(ctx, m, name)
	}
	if !errors.Is(m.CheckVision(), model.ErrNoProjector) {
		return nil
	}
	if path := hub.CachedProjector(name, hub.Options{}); path != "" {
		if err := m.SetProjector(path, f.options); err != nil {
			logger.Warn("serving without images", "error", err)
		}
	}
	return nil
}

// addImageFlag adds --image.
func addImageFlag(cmd *cobra.Command, paths *[]string, where string) {
	cmd.Flags().StringArrayVar(paths, "image", nil,
		"show the model a PNG, JPEG, WebP or GIF `FILE` "+where+"; may be repeated")
}

func readImages(paths []string) ([]chat.Image, error) {
	images := make([]chat.Image, len(paths))
	for i, path := range paths {
		image, err := chat.ReadImage(path)
		if err != nil {
			return nil, err
		}
		images[i] = image
	}
	return images, nil
}
