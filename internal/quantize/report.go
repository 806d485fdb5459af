package quantize

import (
	"context"

	"prism/internal/measure"
	"prism/internal/quantize/pareto"
	"prism/model"
)

// Report describes a file that was written.
type Report struct {
	Bytes int64 `json:"bytes"`
	// Plan is the plan's hash.
	Plan  string  `json:"plan_sha256"`
	Types []Share `json:"types"`
	// Predicted is nil unless all types were measured, and HeldOut unless there was a text.
	Predicted *Prediction `json:"predicted,omitempty"`
	HeldOut   *HeldOut    `json:"held_out,omitempty"`
}

// Share is the part of a file that has one type.
type Share struct {
	Type    string `json:"type"`
	Tensors int    `json:"tensors"`
	Bytes   int64  `json:"bytes"`
}

// HeldOut compares a file with its source on text that played no part in making it.
type HeldOut struct {
	Tokens int     `json:"tokens"`
	KL     float64 `json:"kl"`
	// Agreement is the share of positions at which both rank the same token first.
	Agreement float64 `json:"top_token_agreement"`
}

// Report describes the file at path, which Write made of the plan. The measurements and the text may be nil.
func (s *Source) Report(
	ctx context.Context, path string, plan Plan, m *Measurements, text *Text,
) (*Report, error) {
	info, err := model.Inspect(path, model.Options{NoMTP: true})
	if err != nil {
		return nil, err
	}
	r := &Report{Bytes: info.FileBytes, Plan: plan.Hash()}
	for _, share := range info.Types {
		r.Types = append(r.Types,
			Share{Type: share.Type.String(), Tensors: share.Tensors, Bytes: share.Bytes})
	}
	if m != nil && m.Rates != nil {
		sum := pareto.Cost{Bytes: r.Bytes}
		for _, t := range s.file.Tensors {
			sum = sum.Add(s.cost(m, t, plan[t.Name]))
		}
		r.Predicted = new(predictionOf(sum))
	}
	if text != nil {
		r.HeldOut, err = s.judge(ctx, path, text)
	}
	return r, err
}

func (s *Source) judge(ctx context.Context, path string, text *Text) (*HeldOut, error) {
	reference, err := s.load(ctx, s.path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = reference.Close() }()
	written, err := s.load(ctx, path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = written.Close() }()
	var summary measure.Divergence
	for i, pass := range tokenPasses(text.heldOut) {
		s.progress("comparing on held-out text", i, len(text.heldOut))
		logits, err := logitsOf(ctx, reference, pass)
		if err != nil {
			return nil, err
		}
		if err := compare(ctx, &summary, logits, written, 0, pass); err != nil {
			return nil, err
		}
	}
	return &HeldOut{Tokens: summary.Positions, KL: summary.MeanKL(), Agreement: summary.Agreement()}, nil
}
