/* Paths as systemd, Docker, containerd, CRI-O and Podman make them, under both cgroup drivers. */
#include <unistd.h>

#include "pmu/cgroups/names.h"
#include "pmu/cgroups/pod_names.h"
#include "tests/unit/unit.h"

#define ID "3f1c9a7e5b2d48f0a6c4e8b1d7f3a5c90e2b4d6f8a1c3e5b7d9f0a2c4e6b8d10"
#define UID "8d2f6a14-3b7c-4e59-a0d1-5c9e7f2b4a68"
#define UID_ "8d2f6a14_3b7c_4e59_a0d1_5c9e7f2b4a68"
#define STATIC_UID "5e1b7c3d9f2a4e6b8c0d1f3a5b7c9e2d"
#define USER "/user.slice/user-1000.slice/user@1000.service"
#define BURSTABLE "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod" UID_ ".slice"

static const struct {
    const char *workload, *below;
    struct pmu_workload_labels labels;
} cases[] = {
    {"/", ""},
    {"/init.scope", "", {"init.scope"}},
    {"/system.slice", ""},
    {"/system.slice", "/system-getty.slice"},
    {"/jobs", "/7/step"},
    {"/system.slice/nginx.service", "/worker/inner.service", {"nginx.service"}},
    {"/system.slice/system-getty.slice/getty@tty1.service", "", {"getty@tty1.service"}},
    {"/system.slice/run-my\\x2ddisk.mount", "", {"run-my-disk.mount"}},
    {"/system.slice/_cpu.service", "", {"cpu.service"}},
    {USER, "/app.slice", {"user@1000.service"}},
    {USER "/app.slice/a.scope", "/b.service", {"a.scope"}},
    {USER "/app.slice/db.service/libpod-payload-" ID, "", {"db.service", ID}},

    {"/lxc/101", "/ns/system.slice/nginx.service"},
    {"/lxc.payload.web", "/system.slice/docker-" ID ".scope"},
    {"/qemu.slice/100.scope", "", {"100.scope"}},
    {"/machine/qemu-1-web.libvirt-qemu", "/vcpu0"},
    {"/system.slice/slurmstepd.scope/job_41", "/step_0/user/task_0", {"slurmstepd.scope"}},
    {"/system.slice/slurmstepd.scope", "/system", {"slurmstepd.scope"}},
    {"/slurm/uid_1000/job_41", "/step_batch"},
    {"/system.slice/cron.service", "/job_41", {"cron.service"}},

    {"/system.slice/docker-" ID ".scope", "/init.scope", {"docker-" ID ".scope", ID}},
    {"/docker/" ID, "/kubepods/burstable", {"", ID}},
    {"/docker/" STATIC_UID STATIC_UID "/kubepods/pod" UID "/" ID, "", {"", ID, UID, "guaranteed"}},
    {"/lxc/101/ns" BURSTABLE, "/kata_" ID, {"", "", UID, "burstable"}},
    {"/docker", "/" ID "0"},
    {"/docker", "/a" ID},
    {"/machine.slice/libpod-" ID ".scope", "/container", {"libpod-" ID ".scope", ID}},
    {"/machine.slice/libpod-conmon-" ID ".scope", "", {"libpod-conmon-" ID ".scope"}},
    {"/libpod_parent/libpod-" ID, "", {"", ID}},
    {"/user.slice/user-1000.slice/user@1000.service/user.slice/libpod-" ID ".scope",
     "",
     {"libpod-" ID ".scope", ID}},

    {BURSTABLE "/cri-containerd-" ID ".scope",
     "",
     {"cri-containerd-" ID ".scope", ID, UID, "burstable"}},
    {BURSTABLE "/crio-" ID ".scope", "/container", {"crio-" ID ".scope", ID, UID, "burstable"}},
    {BURSTABLE "/crio-conmon-" ID ".scope", "", {"crio-conmon-" ID ".scope", "", UID, "burstable"}},
    {"/kubepods.slice/kubepods-pod" STATIC_UID ".slice/docker-" ID ".scope",
     "",
     {"docker-" ID ".scope", ID, STATIC_UID, "guaranteed"}},
    {"/kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-besteffort.slice/"
     "kubelet-kubepods-besteffort-pod" UID_ ".slice/cri-containerd-" ID ".scope",
     "",
     {"cri-containerd-" ID ".scope", ID, UID, "besteffort"}},
    {"/system.slice/containerd.service/kubepods-burstable-pod" UID_ ".slice:cri-containerd:" ID,
     "",
     {"containerd.service", ID, UID, "burstable"}},
    {"/kubepods/besteffort/pod" UID "/" ID, "", {"", ID, UID, "besteffort"}},
    {"/kubepods/pod" UID "/crio-" ID, "", {"", ID, UID, "guaranteed"}},
    {"/kubepods/burstable/pod" UID, "/crio-conmon-" ID, {"", "", UID, "burstable"}},
    {"/my-pod" UID "/" ID, "", {"", ID}},
    {"/a \"b\"\n\xff.service", "", {"a \"b\"\n\xff.service"}},
};

START_TEST(a_path_gives_its_workload_and_labels)
{
    char path[1024];
    snprintf(path, sizeof(path), "%s%s", cases[_i].workload, cases[_i].below);
    path[pmu_workload_length(path)] = '\0';
    ck_assert_str_eq(path, cases[_i].workload);

    struct pmu_workload_labels found;
    pmu_workload_labels(path, NULL, &found);
    ck_assert_str_eq(found.unit, cases[_i].labels.unit);
    ck_assert_str_eq(found.container_id, cases[_i].labels.container_id);
    ck_assert_str_eq(found.uid, cases[_i].labels.uid);
    ck_assert_str_eq(found.qos_class, cases[_i].labels.qos_class);
}
END_TEST

static const struct {
    const char *path, *in_cluster, *name;
} names[] = {
    {"/", NULL, "/"},
    {"other", NULL, "other"},
    {"/jobs/7", NULL, "/jobs"},
    {"/system.slice/app.service", NULL, "app.service"},
    {"/custom/app.service", NULL, "custom/app.service"},
    {USER "/app.slice/app.service", NULL, "app.service (user 1000)"},
    {USER "/app.slice/db.service/libpod-payload-" ID, NULL, "db.service/3f1c9a7e5b2d (user 1000)"},
    {"/system.slice/docker-" ID ".scope", NULL, "container 3f1c9a7e5b2d"},
    {"/machine.slice/libpod-conmon-" ID ".scope", NULL, "libpod-conmon-3f1c9a7e5b2d.scope"},
    {"/lxc.payload.web", NULL, "lxc web"},
    {"/machine.slice/machine-qemu\\x2d12\\x2ddb\\x2d1.scope/libvirt", NULL, "vm db-1"},
    {"/system.slice/node7_slurmstepd.scope/job_41/step_0", NULL, "job 41"},
    {BURSTABLE, NULL, "pod 8d2f6a14"},
    {BURSTABLE, "shop/cart-7d9f", "shop/cart-7d9f"},
    {BURSTABLE "/crio-" ID ".scope", "shop/cart-7d9f", "shop/cart-7d9f/3f1c9a7e5b2d"},
    {BURSTABLE "/crio-" ID ".scope", "shop/cart-7d9f/app", "shop/cart-7d9f/app"},
};

START_TEST(a_workload_has_a_short_name)
{
    struct pmu_workload_labels found;
    pmu_workload_labels(names[_i].path, names[_i].in_cluster, &found);
    ck_assert_str_eq(found.name, names[_i].name);
}
END_TEST

static void add_link(const char *name, const char *target)
{
    char path[1024];
    snprintf(path, sizeof(path), "%s/%.255s", scratch_dir(), name);
    ck_assert_int_eq(symlink(target, path), 0);
}

START_TEST(the_kubelets_links_name_containers_and_their_pods_even_after_they_are_gone)
{
    const char *app = BURSTABLE "/crio-" ID ".scope";
    const char *sandbox = BURSTABLE "/crio-" STATIC_UID STATIC_UID ".scope";
    const char *link = "cart-7d9f.x_shop_my-app-" ID ".log";
    add_link(link, "/var/log/pods/shop_cart-7d9f.x_" UID "/my-app/0.log");
    add_link("cut_shop_app-5e1b7c3d9f2a4e6b8c0e.log", "/nowhere");
    add_link("a_b_c-.log", "x");
    scratch_write("", "notes.txt");
    struct pmu_pod_names known = {scratch_dir()};
    for (int round = 0; round < 2; round++) {
        known.looked_ns = 0;
        ck_assert(pmu_pod_names_refresh(&known));
        ck_assert_pstr_eq(pmu_pod_names_find(&known, app), "shop/cart-7d9f.x/my-app");
        ck_assert_pstr_eq(pmu_pod_names_find(&known, sandbox), "shop/cart-7d9f.x");
        ck_assert_pstr_eq(
            pmu_pod_names_find(&known, "/docker/5e1b7c3d9f2a4e6b8c0e" STATIC_UID "000000000000"),
            "shop/cut/app");
        ck_assert_ptr_null(pmu_pod_names_find(&known, "/system.slice/cron.service"));
        ck_assert_int_eq(chdir(scratch_dir()), 0);
        unlink(link);
    }
    pmu_pod_names_free(&known);
}
END_TEST

void add_tests(TCase *tests)
{
    add_table_test(tests, a_workload_has_a_short_name, names);
    tcase_add_test(tests,
                   the_kubelets_links_name_containers_and_their_pods_even_after_they_are_gone);
    add_table_test(tests, a_path_gives_its_workload_and_labels, cases);
}
