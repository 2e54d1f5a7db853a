/* Paths as systemd, Docker, containerd, CRI-O and Podman make them, under both cgroup drivers. */
#include "pmu/cgroups/names.h"
#include "tests/unit/unit.h"

#define ID "3f1c9a7e5b2d48f0a6c4e8b1d7f3a5c90e2b4d6f8a1c3e5b7d9f0a2c4e6b8d10"
#define UID "8d2f6a14-3b7c-4e59-a0d1-5c9e7f2b4a68"
#define UID_ "8d2f6a14_3b7c_4e59_a0d1_5c9e7f2b4a68"
#define STATIC_UID "5e1b7c3d9f2a4e6b8c0d1f3a5b7c9e2d"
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
    {"/user.slice/user-1000.slice/user@1000.service", "/app.slice/a.scope", {"user@1000.service"}},

    {"/system.slice/docker-" ID ".scope", "/init.scope", {"docker-" ID ".scope", ID}},
    {"/docker/" ID, "/kubepods/pod" UID "/" ID, {"", ID}},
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
    {"/kubepods", "/burstable/pod" UID "/crio-conmon-" ID},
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
    pmu_workload_labels(path, &found);
    ck_assert_str_eq(found.unit, cases[_i].labels.unit);
    ck_assert_str_eq(found.container_id, cases[_i].labels.container_id);
    ck_assert_str_eq(found.uid, cases[_i].labels.uid);
    ck_assert_str_eq(found.qos_class, cases[_i].labels.qos_class);
}
END_TEST

void add_tests(TCase *tests)
{
    add_table_test(tests, a_path_gives_its_workload_and_labels, cases);
}
