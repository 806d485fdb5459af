package main

import (
	"github.com/spf13/cobra"

	"prism/hub"
	"prism/internal/convert"
)

func init() { root.AddCommand(newConvertCommand()) }

func newConvertCommand() *cobra.Command {
	var out, typeName string
	cmd := &cobra.Command{
		Use:   "convert SOURCE -o OUT.gguf",
		Short: "Convert a safetensors model to GGUF",
		Long: `Convert a BERT, Llama, Mistral, Qwen2, Qwen3 or Qwen3.5 model from safetensors to GGUF.

SOURCE is a folder saved by transformers, or a Hugging Face owner/repo.
A vision encoder is written beside the model, as OUT.mmproj.gguf.`,
		Example: "  prism convert HuggingFaceTB/SmolLM2-135M-Instruct -o smol.gguf --type f16",
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			kind, err := convert.ParseType(typeName)
			if err != nil {
				return err
			}
			options, clearBar := hubProgress()
			defer clearBar()
			return hub.Convert(cmd.Context(), args[0], out, kind, options)
		},
	}
	cmd.Flags().StringVarP(&out, "output", "o", "", "the GGUF `file` to write")
	cmd.Flags().StringVar(&typeName, "type", "",
		"the matrices' `type`: f16 or q8_0 (default: q8_0; f16 for BERT)")
	cobra.CheckErr(cmd.MarkFlagRequired("output"))
	return cmd
}
