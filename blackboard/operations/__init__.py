"""Looking after a board: copies, checks, compaction, trimming and erasure."""

from blackboard.kernel.manifest import Feature

feature = Feature(
    __name__,
    verbs={
        "snapshot": "compaction:CompactionVerbs.snapshot",
        "compact": "compaction:CompactionVerbs.compact",
        "erase": "erasure:ErasureVerbs.erase",
        "trim": "trimming.verbs:TrimVerbs.trim",
        "export": "copies.verbs:CopyVerbs.export",
        "copy": "copies.verbs:CopyVerbs.copy",
        "fork": "copies.verbs:CopyVerbs.fork",
        "verify": "verification:VerificationVerbs.verify",
        "rebuild": "verification:VerificationVerbs.rebuild",
        "diff": "diff.verbs:DiffVerbs.diff",
        "status": "status:StatusVerbs.status",
    },
    commands={
        "copy": "cli.copies:copy",
        "diff": "cli.diff:diff",
        "doctor": "cli.doctor:doctor",
        "export": "cli.copies:export",
        "fork": "cli.copies:fork",
        "import": "cli.copies:import_",
        "rebuild": "cli.verification:rebuild",
        "trim": "cli.trim:trim",
        "verify": "cli.verification:verify",
    },
    exports=[
        "copies.verbs:Copy",
        "diff.queries:Difference",
        "diff.verbs:Diff",
        "doctor.checks:Diagnosis",
        "doctor.checks:doctor",
        "doctor.findings:DoctorFinding",
        "status:Status",
        "trimming.verbs:Trim",
        "verification:Verification",
    ],
)
