package openai

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"prism/server/internal/wire"
)

// unsupported lists the fields that another server would act on and this one cannot, each with the values
// that ask for nothing. Null always does. A setting that matters only once a listed field is on, such as
// mirostat_tau, needs no entry. Nor does one that would only add statistics to a response or trim it, such as
// timings_per_token: its client loses nothing that it needs.
var unsupported = map[fieldName][]string{
	// OpenAI
	"audio":              nil,
	"best_of":            {"1", "0"},
	"function_call":      {`"none"`, `"auto"`},
	"functions":          {"[]"},
	"modalities":         {`["text"]`, "[]"},
	"moderation":         nil,
	"suffix":             {`""`},
	"verbosity":          {`"medium"`},
	"web_search_options": nil,

	// llama.cpp
	"adaptive_target":          {"-1"},
	"chat_parser":              {`""`},
	"dynatemp_range":           {"0"},
	"generation_prompt":        {`""`},
	"grammar_lazy":             {"false"},
	"lora":                     {"[]"},
	"min_keep":                 {"0", "1"},
	"mirostat":                 {"0"},
	"n_indent":                 {"0"},
	"parse_tool_calls":         {"true"},
	"post_sampling_probs":      {"false"},
	"preserved_tokens":         {"[]"},
	"reasoning_budget_message": {`""`},
	"reasoning_format":         {`"auto"`, `"deepseek"`},
	"return_tokens":            {"false"},
	"samplers":                 {`["penalties","top_k","top_p","min_p","temperature"]`},
	"t_max_predict_ms":         {"-1", "0"},
	"top_n_sigma":              {"-1", "0"},
	"typical_p":                {"1"},
	"xtc_probability":          {"0"},

	// older versions and forks of llama.cpp
	"banned_regex":                  {"[]"},
	"banned_regex_case_insensitive": {"[]"},
	"banned_strings":                {"[]"},
	"expiring_logit_bias":           {`""`, "[]"},
	"penalty_prompt":                {`""`, "[]"},
	"system_prompt":                 {`""`},
	"tfs_z":                         {"1"},

	// vLLM
	"allowed_token_ids":          nil,
	"bad_words":                  {"[]"},
	"chat_template":              {`""`},
	"ec_transfer_params":         {"{}"},
	"guided_whitespace_pattern":  {`""`},
	"include_stop_str_in_output": {"false"},
	"kv_transfer_params":         {"{}"},
	"logits_processors":          {"[]"},
	"logprob_token_ids":          {"[]"},
	"min_tokens":                 {"0"},
	"prompt_embeds":              nil,
	"prompt_logprobs":            nil,
	"repetition_detection":       nil,
	"return_prompt_text":         {"false"},
	"return_token_ids":           {"false"},
	"return_tokens_as_token_ids": {"false"},
	"structural_tag":             {`""`},
	"truncate_prompt_tokens":     nil,
	"use_beam_search":            {"false"},
	"vllm_xargs":                 {"{}"},
	"watermarking":               {"false"},
}

// advice is what to do in place of a field, where there is something.
var advice = map[fieldName]string{
	"functions":     "send tools",
	"function_call": "send tool_choice",
}

// A fieldName decodes as itself if it is unsupported, and as "" if not. A map with such keys stays small
// whatever the body holds.
type fieldName string

func (n *fieldName) UnmarshalText(text []byte) error {
	if _, listed := unsupported[fieldName(text)]; listed {
		*n = fieldName(text)
	}
	return nil
}

// maxNeutralBytes is more than any value that asks for nothing takes, however it is laid out.
const maxNeutralBytes = 1024

// A fieldValue is JSON in the one form in which unsupported lists it, or "" if it is too long to be listed.
type fieldValue string

func (v *fieldValue) UnmarshalJSON(data []byte) error {
	var value any
	if len(data) > maxNeutralBytes || json.Unmarshal(data, &value) != nil {
		return nil
	}
	plain, err := json.Marshal(value) // 1.0 becomes 1, and white space goes.
	*v = fieldValue(plain)
	return err
}

// refuseUnsupported returns an error for the first field in a body that asks for what cannot be done.
func refuseUnsupported(body []byte) error {
	var fields map[fieldName]fieldValue
	if err := wire.Unmarshal(body, &fields); err != nil {
		return err
	}
	delete(fields, "")
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		value := string(fields[name])
		if name == "samplers" {
			value = withoutIdleSamplers(value)
		}
		neutral := unsupported[name]
		if value == "null" || slices.Contains(neutral, value) {
			continue
		}
		allowed := "null"
		if len(neutral) > 0 {
			allowed = neutral[0]
		}
		if instead, ok := advice[name]; ok {
			allowed += "; " + instead
		}
		return unsupportedField(string(name), allowed)
	}
	return nil
}

// withoutIdleSamplers drops from llama.cpp's order of samplers those whose own fields must leave them off,
// and DRY, which is off unless its fields ask for it.
func withoutIdleSamplers(order string) string {
	for _, idle := range []string{"dry", "top_n_sigma", "typ_p", "typical_p", "tfs_z", "xtc"} {
		quoted := strconv.Quote(idle)
		order = strings.ReplaceAll(order, quoted+",", "")
		order = strings.ReplaceAll(order, ","+quoted, "")
	}
	return order
}

func unsupportedField(name, allowed string) error {
	return wire.BadRequest(name, "%s is not supported: it must be %s", name, allowed)
}
