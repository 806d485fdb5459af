package tokenize

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// A scanner returns the length of the first piece of a text that is not empty. Each stands for a regular
// expression, which the tests hold it to; the gap between two matches is a piece too.
type scanner func(text string) int

// pretokenizer cuts text into the pieces that merges may not cross.
type pretokenizer struct {
	stages      []scanner // each subdivides the pieces of the one before
	nfc         bool      // the model was trained on NFC text
	wholePieces bool      // a piece that is a token needs no merges
	addBOS      bool      // unless the file says otherwise
}

// families lists each pre-tokenizer behind the values of tokenizer.ggml.pre that name it.
var families = map[string]pretokenizer{
	"qwen2 deepseek-r1-qwen": {stages: []scanner{scanWords(letters, 1)}, nfc: true},
	"qwen35":                 {stages: []scanner{scanWords(letters|marks, 1)}, nfc: true},
	"stablelm2 hunyuan solar-open grok-2 megrez kormo f2llmv2 bailingmoe bailingmoe2 llada-moe": {
		stages: []scanner{scanWords(letters, 1)},
	},
	"llama-bpe llama3 llama-v3 falcon3 falcon-h1 pixtral midm-2.0 lfm2 jina-v5-nano": {
		stages: []scanner{scanWords(letters, 3)}, wholePieces: true, addBOS: true,
	},
	"dbrx smaug-bpe glm4 chatglm-bpe": {stages: []scanner{scanWords(letters, 3)}},
	"gpt-2 phi-2 mpt olmo jais trillion granite-docling exaone4 gigachat a.x-4.0 mellum modern-bert": {
		stages: []scanner{scanGPT2},
	},
	"smollm starcoder refact command-r codeshell exaone minerva-7b": {
		stages: []scanner{scanEachNumber, scanGPT2},
	},
	"default": {stages: []scanner{scanRuns(puncts), scanGPT2, scanRuns(numbers), scanThreeDigits}},
	"falcon":  {stages: []scanner{scanPattern("[\\p{P}$+<=>^~|`]+"), scanGPT2, scanThreeDigits}},

	"tekken": {
		stages:      scanPatterns(tekkenPattern),
		wholePieces: true,
		addBOS:      true,
	},
	"gpt-4o llama4 kanana2 minimax-m2": {stages: scanPatterns(gpt4oPattern)},
	"bloom poro-chat gpt3-finnish":     {stages: scanPatterns(bloomPattern)},
	"viking":                           {stages: scanPatterns(bloomPattern, `\p{N}`)},
	"deepseek-coder": {stages: scanPatterns(
		`[\r\n]`, optionalSpace+`\p{L}+`, optionalSpace+`\p{P}+`, deepSeekScripts, `\p{N}`,
	)},
	"deepseek-llm": {stages: scanPatterns(
		`[\r\n]`, optionalSpace+deepSeekLetters, optionalSpace+`[!-/:-~！-／：-～‘-‟\x{3000}-。]+`,
		`[`+anySpace+`]+$`, deepSeekScripts, `\p{N}+`,
	)},
	"deepseek-v3 hunyuan-dense joyai-llm": {stages: scanPatterns(
		`\p{N}{1,3}`, `[\x{4E00}-\x{9FA5}\x{3040}-\x{30FF}]+`, deepSeekV3Pattern,
	)},
}

// pretokenizers is keyed by tokenizer.ggml.pre.
var pretokenizers = func() map[string]pretokenizer {
	byName := map[string]pretokenizer{}
	for names, pre := range families {
		for name := range strings.FieldsSeq(names) {
			byName[name] = pre
		}
	}
	return byName
}()

func findPretokenizer(name string) (pretokenizer, error) {
	pre, ok := pretokenizers[name]
	if !ok {
		const message = "pre-tokenizer %.40q is not supported; docs/models.md lists those that are"
		return pretokenizer{}, fmt.Errorf(message, name)
	}
	fillClasses()
	return pre, nil
}

// scanWords is the pattern of Qwen and Llama 3, in which words are made of word and numbers have up to
// digits characters.
func scanWords(word classSet, digits int) scanner {
	symbols := ^(word | numbers | spaces)
	return func(text string) int {
		first, next := classAt(text, 0)
		if first&word != 0 {
			return skip(text, next, word)
		}
		if first == numbers {
			return skipNumbers(text, next, digits-1)
		}
		if length := contraction(text, true); length > 0 {
			return length
		}
		second, _ := classAt(text, next)
		switch {
		case second&word != 0 && first != lineBreaks: // a word behind one space or symbol
			return skip(text, next, word)
		case first&symbols != 0, text[0] == ' ' && second&symbols != 0:
			return skip(text, skip(text, next, symbols), lineBreaks)
		}
		// Whitespace runs up to its last line break, if it has one.
		end := skip(text, next, spaces)
		for i := end; i > 0; i-- {
			if text[i-1] == '\n' || text[i-1] == '\r' {
				return i
			}
		}
		return leaveLastSpace(text, end)
	}
}

// scanGPT2 is GPT-2's pattern: a run of letters, of numbers or of symbols, behind an optional space.
func scanGPT2(text string) int {
	if length := contraction(text, false); length > 0 {
		return length
	}
	first, next := classAt(text, 0)
	if text[0] == ' ' && len(text) > 1 {
		first, next = classAt(text, 1)
	}
	switch first {
	case letters, numbers:
		return skip(text, next, first)
	case blanks, lineBreaks:
		return leaveLastSpace(text, skip(text, next, spaces))
	}
	return skip(text, next, ^(letters | numbers | spaces))
}

// scanEachNumber makes every numeric character a piece.
func scanEachNumber(text string) int {
	first, next := classAt(text, 0)
	if first == numbers {
		return next
	}
	return skip(text, next, ^numbers)
}

// scanRuns makes every run of characters in set a piece.
func scanRuns(set classSet) scanner {
	return func(text string) int {
		return max(skip(text, 0, set), skip(text, 0, ^set)) // One of the two is zero.
	}
}

// scanThreeDigits makes every three ASCII digits a piece.
func scanThreeDigits(text string) int {
	run := 0
	for i := range len(text) {
		if text[i] < '0' || text[i] > '9' {
			run = 0
			continue
		}
		run++
		if run < 3 {
			continue
		}
		if start := i - 2; start > 0 {
			return start // What comes before the digits is a piece first.
		}
		return 3
	}
	return len(text)
}

// contraction returns the length of the 's, 't, 'm, 'd, 're, 've or 'll that text starts with, or 0.
func contraction(text string, anyCase bool) int {
	if text[0] != '\'' {
		return 0
	}
	for _, ending := range [...]string{"s", "t", "m", "d", "re", "ve", "ll"} {
		found := text[1:min(1+len(ending), len(text))]
		if found == ending || (anyCase && strings.EqualFold(found, ending)) {
			return 1 + len(ending)
		}
	}
	return 0
}

// skipNumbers returns the end of at most limit numeric characters from byte i.
func skipNumbers(text string, i, limit int) int {
	for range limit {
		class, next := classAt(text, i)
		if class != numbers {
			break
		}
		i = next
	}
	return i
}

// leaveLastSpace shortens the whitespace text[:end] so that its last character can lead the next piece.
func leaveLastSpace(text string, end int) int {
	if _, size := utf8.DecodeLastRuneInString(text[:end]); end < len(text) && size < end {
		return end - size
	}
	return end
}
