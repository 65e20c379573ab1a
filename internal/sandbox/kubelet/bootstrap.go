package kubelet

import (
	"context"
	"errors"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	certificatesclient "k8s.io/client-go/kubernetes/typed/certificates/v1"
	"k8s.io/client-go/rest"
)

// The ServiceAccount whose token OpenShift gives to every new instance.
const (
	bootstrapNamespace = "openshift-machine-config-operator"
	bootstrapAccount   = "node-bootstrapper"
)

const nodesGroup = "system:nodes"

// connectBootstrapper returns a client with the bootstrap identity. It lets that
// identity, and Nodes, ask for certificates.
func connectBootstrapper(
	ctx context.Context, admin kubernetes.Interface, server *rest.Config,
) (certificatesclient.CertificatesV1Interface, error) {
	accounts := admin.CoreV1().ServiceAccounts(bootstrapNamespace)
	create := metav1.CreateOptions{}
	binding := &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "sandbox-kubelets"},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "system:node-bootstrapper"},
		Subjects: []rbacv1.Subject{
			{Kind: rbacv1.ServiceAccountKind, Namespace: bootstrapNamespace, Name: bootstrapAccount},
			{Kind: rbacv1.GroupKind, Name: nodesGroup},
		},
	}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: bootstrapNamespace}}
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: bootstrapAccount}}
	err := errors.Join(
		ignoreAlreadyExists(admin.RbacV1().ClusterRoleBindings().Create(ctx, binding, create)),
		ignoreAlreadyExists(admin.CoreV1().Namespaces().Create(ctx, namespace, create)),
		ignoreAlreadyExists(accounts.Create(ctx, account, create)),
	)
	if err != nil {
		return nil, err
	}
	const year = 365 * 24 * time.Hour
	request := &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(year.Seconds()))},
	}
	granted, err := accounts.CreateToken(ctx, bootstrapAccount, request, create)
	if err != nil {
		return nil, err
	}
	config := rest.AnonymousClientConfig(server)
	config.BearerToken = granted.Status.Token
	return certificatesclient.NewForConfig(config)
}

// ignoreAlreadyExists takes the results of a Create call, and returns the error unless the object already existed.
func ignoreAlreadyExists(_ runtime.Object, err error) error {
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}
