// Command webhooks serves Cluster API's own Machine and MachineSet webhooks on
// loopback. The core controller can serve them only on every interface.
package main

import (
	"errors"
	"flag"
	"log"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/klog/v2"
	clusterv1beta1 "sigs.k8s.io/cluster-api/api/core/v1beta1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/core/webhooks/admission"
	ctrl "sigs.k8s.io/controller-runtime"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
)

func main() {
	options := webhook.Options{Host: "127.0.0.1"}
	flag.IntVar(&options.Port, "port", webhook.DefaultPort, "the port to serve on")
	flag.StringVar(&options.CertDir, "cert-dir", "", "the directory of tls.crt and tls.key")
	flag.Parse()
	ctrl.SetLogger(klog.Background())
	if err := serve(options); err != nil {
		log.Fatal(err)
	}
}

func serve(options webhook.Options) error {
	scheme := runtime.NewScheme()
	config, err := ctrl.GetConfig()
	if err := errors.Join(err, clusterv1.AddToScheme(scheme), clusterv1beta1.AddToScheme(scheme)); err != nil {
		return err
	}
	manager, err := ctrl.NewManager(config, ctrl.Options{
		Scheme: scheme, Metrics: metrics.Options{BindAddress: "0"}, WebhookServer: webhook.NewServer(options),
	})
	if err != nil {
		return err
	}
	err = errors.Join(new(admission.Machine).SetupWebhookWithManager(manager),
		new(admission.MachineSet).SetupWebhookWithManager(manager))
	if err != nil {
		return err
	}
	return manager.Start(ctrl.SetupSignalHandler())
}
