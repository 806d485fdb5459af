package main

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"prism/chat"
)

// addTemplateFlag gives a command that chats the flag for model.Options.ChatTemplate. The file is checked at
// once, and not after a download or at a server's first request.
func addTemplateFlag(cmd *cobra.Command, template *string) {
	const usage = "Jinja `FILE` to use in place of the model's chat template"
	cmd.Flags().Func("chat-template-file", usage, func(path string) error {
		source, err := readText(cmd.Context(), path)
		if err != nil {
			return err
		}
		if strings.TrimSpace(source) == "" {
			return errors.New("the file is empty")
		}
		*template = source
		return chat.CheckTemplate(source)
	})
}
