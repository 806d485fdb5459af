package main

import (
	"bytes"
	"encoding/xml"
	"io"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/gguf"
	"prism/internal/arch"
	"prism/internal/randommodel"
)

func TestRatiosPairRunsOfOneRound(t *testing.T) {
	subject := trial{engine: prism, shape: "8b", weights: "Q1_0"}
	slow, fast := trial{engine: ik}, trial{engine: fork}
	results := timings{
		subject: {{20, 12, 8, 10}, {60, 12, 9, 10}, {40, 12, 7, 10}},
		slow:    {{Prefill: 10, Decode: 2}, {Prefill: 20, Decode: 2}, {Prefill: 5, Decode: 6}},
		fast:    {{Decode: 4}, {Decode: 3}, {Decode: 1}},
	}
	got := results.summarize(row{subject, slow, []trial{slow, fast, {engine: "never run"}}})
	assert.Contains(t, table([]line{got}),
		"| 8B Q1_0 | 40.0 | 10.0 | **3.00×** (2.00–8.00) | 12.0 | 4.0 | **3.00×** (2.00–4.00) | 80% |")

	var chart bytes.Buffer
	require.NoError(t, writeChart(&chart, []line{got}))
	var drawing struct {
		Texts []string `xml:"text"`
	}
	require.NoError(t, xml.Unmarshal(chart.Bytes(), &drawing))
	assert.Subset(t, drawing.Texts, []string{"8B Q1_0", "3.0×"})
}

func TestDisguisedTensorsGetTheirDeclaredType(t *testing.T) {
	source, err := randommodel.Open(randommodel.Tiny("qwen3"), gguf.Q4_0)
	require.NoError(t, err)
	written, _ := source.Tensor(arch.EmbeddingName)
	declared := gguf.Tensor{Name: arch.EmbeddingName, Type: gguf.IQ4_NL, Shape: written.Shape}
	var data bytes.Buffer
	disguises := []disguise{{written: written, declared: declared}}
	require.NoError(t, writeDisguised(&data, source.Metadata, source.Tensors, disguises, copyFrom(source)))

	file, err := gguf.Read(bytes.NewReader(data.Bytes()), int64(data.Len()))
	require.NoError(t, err)
	got, _ := file.Tensor(arch.EmbeddingName)
	assert.Equal(t, gguf.IQ4_NL, got.Type)
	want, _ := io.ReadAll(source.Data(written))
	stored, _ := io.ReadAll(file.Data(got))
	assert.True(t, slices.Equal(want, stored))
}
