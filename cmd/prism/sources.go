package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"

	"prism/hub"
	"prism/server"
)

// servedName returns the name under which a MODEL argument is served.
func servedName(argument string) string { return strings.TrimSuffix(filepath.Base(argument), ".gguf") }

// namedSources returns the models of several MODEL arguments, downloading them if need be.
func (c *serveCommand) namedSources(ctx context.Context, arguments []string) ([]server.Source, error) {
	var sources []server.Source
	for _, argument := range arguments {
		path, err := resolveModel(ctx, argument)
		if err != nil {
			return nil, err
		}
		projector, err := c.vision.projectorFor(ctx, argument)
		if err != nil {
			return nil, err
		}
		name := servedName(argument)
		isNamesake := func(other string) bool {
			return other != argument && strings.EqualFold(servedName(other), name)
		}
		if slices.ContainsFunc(arguments, isNamesake) {
			name = argument
		}
		sources = append(sources, server.Source{
			Name:      name,
			Aliases:   otherNames(argument),
			Path:      path,
			Projector: projector,
		})
	}
	return sources, nil
}

// cachedSources returns the models in the cache. Other tools fill it too, so some may be of no use here.
func (c *serveCommand) cachedSources(ctx context.Context, logger *slog.Logger) ([]server.Source, error) {
	entries, err := hub.List(hub.Options{})
	if err != nil {
		return nil, err
	}
	var sources []server.Source
	for _, e := range entries {
		if e.Kind != hub.Downloaded && e.Kind != hub.Converted {
			continue
		}
		source := server.Source{Name: e.Name, Aliases: otherNames(e.Name), Path: e.Path}
		if err := c.checkAlone(source); err != nil {
			logger.Warn("not serving", "model", e.Name, "error", err)
			continue
		}
		source.Projector, err = c.vision.projectorFor(ctx, e.Name)
		if err != nil {
			return nil, err
		}
		sources = append(sources, source)
	}
	if sources == nil {
		return nil, errors.New("the cache has no model to serve; name one, as in `prism serve bonsai-8b`")
	}
	return sources, nil
}

// checkAlone says why a model could not be served even without company.
func (c *serveCommand) checkAlone(source server.Source) error {
	s, err := server.NewSeveral([]server.Source{source}, server.Options{
		Load:    c.model.options,
		Session: c.model.session,
	})
	if err != nil {
		return err
	}
	return s.Close()
}

// otherNames returns what a user might type for a model: its name with or without the owner and the tag.
func otherNames(name string) (names []string) {
	source, tag := name, ""
	if colon := strings.LastIndexByte(name, ':'); colon > strings.LastIndexAny(name, `/\`) {
		source, tag = name[:colon], name[colon:]
	}
	for _, base := range []string{source, servedName(source), hub.ShortName(source)} {
		if base != "" {
			names = append(names, base, base+tag)
		}
	}
	return names
}

// projectorFor returns the projector of one of several models, or "" if it has none.
func (f *servedVision) projectorFor(ctx context.Context, name string) (string, error) {
	if !f.required {
		return hub.CachedProjector(name, hub.Options{}), nil
	}
	options, clearBar := hubProgress()
	defer clearBar()
	path, err := hub.ResolveProjector(ctx, name, options)
	if err != nil && !errors.Is(err, hub.ErrNoProjector) {
		return "", fmt.Errorf("getting the vision projector of %s: %w", name, err)
	}
	return path, nil
}
