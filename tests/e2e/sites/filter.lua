-- A site with rules of its own, which no command shows. Each holds in the partition `site` only.
local function refuse(why, code)
    slurm.log_user(why)
    return code or slurm.ERROR
end

function slurm_job_submit(job, partitions, uid)
    if job.partition ~= "site" then return slurm.SUCCESS end
    if job.min_mem_per_node then return refuse("Here memory is requested for each CPU") end
    if job.time_limit < 10 then return refuse("Bad time", slurm.ESLURM_INVALID_TIME_LIMIT) end
    if string.find(job.tres_per_node or "", "gpu") and not job.tres_per_job then
        return refuse("Please use --gpus")
    end
    if job.tres_per_job and not string.find(job.tres_per_job, "a100") then
        return refuse("Name the type of GPU")
    end
    return slurm.SUCCESS
end

function slurm_job_modify(job, record, partitions, uid) return slurm.SUCCESS end
