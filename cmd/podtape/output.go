package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	yaml "go.yaml.in/yaml/v2"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/util/jsonpath"

	"github.com/podtape/podtape/internal/termtext"
)

const (
	formatJSON     = "json"
	formatYAML     = "yaml"
	formatJSONPath = "jsonpath"
	formatWide     = "wide"
	formatName     = "name"
)

// outputFlag is -o. It is checked while flags are parsed.
type outputFlag struct {
	format   string
	template *jsonpath.JSONPath
	// others are the command's formats besides the three that print data.
	others []string
}

func (o *outputFlag) register(command *cobra.Command, others ...string) {
	o.others = others
	command.Flags().VarP(o, "output", "o", "one of "+o.choices())
	_ = command.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(append(slices.Clone(others), formatJSON, formatYAML), cobra.ShellCompDirectiveNoFileComp))
}

func (o *outputFlag) choices() string {
	return strings.Join(append(slices.Clone(o.others), formatJSON, formatYAML, formatJSONPath+"=TEMPLATE"), ", ")
}

func (o *outputFlag) Type() string   { return "format" }
func (o *outputFlag) String() string { return o.format }

func (o *outputFlag) Set(value string) error {
	if template, ok := strings.CutPrefix(value, formatJSONPath+"="); ok {
		o.format, o.template = formatJSONPath, jsonpath.New("output").AllowMissingKeys(true)
		return o.template.Parse(template)
	}
	if value != formatJSON && value != formatYAML && !slices.Contains(o.others, value) {
		return fmt.Errorf("choose one of %s", o.choices())
	}
	o.format = value
	return nil
}

// isData reports whether the output is for programs.
func (o *outputFlag) isData() bool {
	return o.format == formatJSON || o.format == formatYAML || o.format == formatJSONPath
}

func (o *outputFlag) printData(value any) error {
	text, err := o.encode(value)
	if err != nil {
		return err
	}
	return writeData(text)
}

func (o *outputFlag) encode(value any) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if o.format == formatJSON {
		encoder.SetIndent("", "    ")
	}
	if err := encoder.Encode(value); err != nil || o.format == formatJSON {
		return text.Bytes(), err
	}
	// This decoder keeps whole numbers whole.
	var tree any
	if err := kjson.Unmarshal(text.Bytes(), &tree); err != nil {
		return nil, err
	}
	if o.format == formatYAML {
		return yaml.Marshal(tree)
	}
	text.Reset()
	err := o.template.Execute(&text, tree)
	return text.Bytes(), err
}

// writeData keeps data exact for a program, and harmless for a terminal.
func writeData(data []byte) error {
	if isTerminal(os.Stdout) {
		data = []byte(termtext.Block(string(data)))
	}
	_, err := os.Stdout.Write(data)
	return err
}

// dataWriter is standard output for lines of data.
func dataWriter() io.Writer {
	if isTerminal(os.Stdout) {
		return &lineWriter{}
	}
	return os.Stdout
}

// lineWriter passes whole lines to writeData, so that no character is split.
type lineWriter struct{ rest []byte }

func (w *lineWriter) Write(data []byte) (int, error) {
	end := bytes.LastIndexByte(data, '\n') + 1
	if end == 0 {
		w.rest = append(w.rest, data...)
		return len(data), nil
	}
	err := writeData(append(w.rest, data[:end]...))
	w.rest = append(w.rest[:0], data[end:]...)
	return len(data), err
}
