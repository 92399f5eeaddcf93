package main

import (
	"github.com/spf13/cobra"
	clientcmd "k8s.io/client-go/tools/clientcmd/api/v1"
	"sigs.k8s.io/yaml"
)

func kubeconfigCommand() *cobra.Command { return &cobra.Command{Use: "kubeconfig"} }

// kubeconfigFor returns a kubeconfig whose one context, of the given name, points
// at a root of the Kubernetes API such as http://127.0.0.1:9470/live.
func kubeconfigFor(name, serverURL string) []byte {
	// Strings always encode.
	text, _ := yaml.Marshal(clientcmd.Config{
		APIVersion: "v1", Kind: "Config", CurrentContext: name,
		Clusters:  []clientcmd.NamedCluster{{Name: name, Cluster: clientcmd.Cluster{Server: serverURL}}},
		AuthInfos: []clientcmd.NamedAuthInfo{{Name: name}},
		Contexts:  []clientcmd.NamedContext{{Name: name, Context: clientcmd.Context{Cluster: name, AuthInfo: name}}},
	})
	return text
}
